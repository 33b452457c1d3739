//! Run-time expressions, the listing of machine code, and the three parsers under random input.

mod disassembly;
mod fuzzing;
mod mutation;
