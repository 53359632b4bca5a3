"""Studies, runs, jobs and the review log on disk."""
