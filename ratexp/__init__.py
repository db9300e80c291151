"""ratexp."""
