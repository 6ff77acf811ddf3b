"""The labelled result, its explanations, predictions, plots and exports."""
