"""A study's folder and the machine around it: which files are signed and which travel, and the stored records."""
