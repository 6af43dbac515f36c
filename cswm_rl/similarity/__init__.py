"""Poset similarity learning (Bautista, Sanakoyeu and Ommer, 2017), and looking through images with its result."""
