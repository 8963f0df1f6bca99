"""The live plots. `panel.Plots` stacks them on one clock axis."""
