"""What the pages of every menu use: inputs, drafts, uploads and the job queue."""
