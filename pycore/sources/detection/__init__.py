"""Stage 2: from the filters' peaks to candidates, with each feature of the map counted once.

One `detector` finds peaks, ranks them, groups them into `features` and gives each its first limits.
A rule says which peaks count: their height (`threshold_rule`), or their part of the evidence
(`weight_rule`). A `blind` search has the strong ones measured and subtracted (`subtraction`) before
it judges the rest, and may ask a second map for `confirmation`.
"""
