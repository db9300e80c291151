# @package model
widths: [64, 32, 24, 16, 12, 8, 4]
