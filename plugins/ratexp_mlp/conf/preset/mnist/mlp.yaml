# @package model
widths: [500, 250, 120, 60, 30, 25, 20, 15, 10, 5]
