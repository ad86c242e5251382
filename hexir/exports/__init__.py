"""Source code that runs a program without Hexir's runtime. No .hxb module is built from these."""
