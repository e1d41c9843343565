"""Questions asked of many plans at once: solving, the map, advice and comparison."""
