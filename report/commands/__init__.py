"""The subcommands that render or package a PDF: options and printing only."""
