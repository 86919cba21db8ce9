//! Java, on HotSpot.
