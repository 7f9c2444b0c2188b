# The tickets are made up, and model-labelled by the rules in the clerk's instructions.
name: triage
description: Does the triage flow give each ticket its kind and its urgency?
flow: triage
cases: triage.csv
