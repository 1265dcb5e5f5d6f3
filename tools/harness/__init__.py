"""What the benchmark, the detection suite and the generated tests share."""
