"""What the read-based assays share: trimming, k-mer tables, assembly and EM."""
