"""The search for rules, on numbered bins. It knows no column names and no values.

Each file uses only those before it:

- `grid`: the rows as bins, and tests and rules on bins;
- `naming`: the test of which categories a condition may name;
- `kernels` and `counting`: compiled loops that count rows and score every possible test, and their wrapper;
- `growing`: decision trees, whose leaves are the first rules;
- `ranking`: an ordered list of rules and its cost;
- `moves`: changes to such a list;
- `predicting`: the search itself, `find_rules`.

Words that all of them use:

- A *cover* is a set of rows, packed into a uint64 array with one bit for each row (see `grid.pack`).
- A row *passes* a rule if it passes all of its tests, and is *given* the first rule that it passes.
- Classes are numbered from 0, and each has a weight. The *mass* of some rows is the sum of their weights.
- Costs and prices are in *errors*: 1 is the cost of deciding one row of weight 1 wrongly.
- A row's *worth* is the cost that is saved if it passes the rule that is being fitted. It may be negative.
- The *length* of a rule is the number of its tests, with a little more for each further value in a list.
"""
