"""Running a study again, comparing what comes out, and judging a difference."""
