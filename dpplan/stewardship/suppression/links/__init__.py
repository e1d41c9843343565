"""What ties tables together: cells that they share, and cells that sum to another table's.

These are found unasked: a link that is only chance costs a little, and a missed one discloses.
"""
