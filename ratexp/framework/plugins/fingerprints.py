"""Goes with the old summary."""

NO_OWN_CODE = ""
