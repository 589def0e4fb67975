"""One ZIP for a journal: the study, its report and plan, and files made from them for people."""
