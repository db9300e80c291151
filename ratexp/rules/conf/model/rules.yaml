# Short rules for the labels, found once for each budget of bits. See docs/rules.md.
_target_: ratexp.models.rules.Rules
max_bits: [4.5, 3.5, 2.5, 1.5]  # for each layer, how varied its rules may be: 3.5 bits allow 11 in equal use
max_rules: null  # in one layer; null for no limit
max_conditions: 8  # in one rule
class_weight: null  # balanced, or what a wrong answer costs for each label, as in {decline:5}
