"""``prereg reconstruct``: a trial's patients, from the files of its digitised curves."""
