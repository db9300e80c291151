"""Speed and calibration, measured by hand. The tests borrow the planted data."""
