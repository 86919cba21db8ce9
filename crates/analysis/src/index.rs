//! A type for the places of each table, so that a site cannot be taken for a frame.

macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// For a place in its table.
            #[inline]
            pub fn at(index: usize) -> Self {
                Self(index as u32)
            }

            /// Its place in its table, and in any other with the same order.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

pub(crate) use index_type;
