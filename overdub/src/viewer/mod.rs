//! Pages that show what overdub did.
