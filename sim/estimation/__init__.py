"""``prereg estimate``: a difference in restricted mean survival, from a user's cohort."""
