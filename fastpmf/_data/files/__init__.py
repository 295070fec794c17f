"""Files as people have them. pyarrow splits the cells; the detection and the labels are ours."""
