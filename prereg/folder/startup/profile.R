# Stands in for the user's profile in the R that a step names as its command. See session.R.
getOption("prereg.profile", invisible)()
