"""The methods that fit pairs and triples: SPA, CNMF and CTD."""
