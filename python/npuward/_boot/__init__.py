"""The programs that a launcher runs in the job's own interpreter."""
