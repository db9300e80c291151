"""The search for rules, on numbered bins. It knows no column names and no values."""
