//! JavaScript, on Node.
