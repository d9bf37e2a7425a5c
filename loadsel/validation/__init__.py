"""The selectors, judged on gene-expression data and on telemetry."""
