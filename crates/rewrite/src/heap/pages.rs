//! The anonymous memory that a program has mapped itself. Any part of a mapping can go, or change, on its own.

use super::slice::Share;
use oxperf_base::Address;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Only addresses, which take no memory.
    Reserved,
    /// It can be written. With its share of a lot, if it was picked.
    Open(Option<Share>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub pages: Range<Address>,
    pub usage: Use,
}

impl Piece {
    /// Keeps what is before an address within it, and gives the rest. Their shares add up to the whole one.
    fn split_off(&mut self, middle: Address) -> Self {
        let Range { start, end } = self.pages;
        let mut rest = Self { pages: middle..end, usage: self.usage };
        self.pages.end = middle;
        if let (Use::Open(Some(first)), Use::Open(Some(second))) = (&mut self.usage, &mut rest.usage) {
            let [part, whole] = [middle, end].map(|address| u128::from(address.bytes_from(start)));
            first.bytes = (u128::from(first.bytes) * part / whole) as u64;
            second.bytes -= first.bytes;
        }
        rest
    }
}

/// Pieces that do not overlap, by their starts.
#[derive(Default)]
pub struct Pages(BTreeMap<Address, Piece>);

impl Pages {
    /// Its place must be free.
    pub fn put(&mut self, piece: Piece) {
        if !piece.pages.is_empty() {
            self.0.insert(piece.pages.start, piece);
        }
    }

    fn cut_at(&mut self, address: Address) {
        if let Some((_, piece)) = self.0.range_mut(..address).next_back().filter(|(_, piece)| address < piece.pages.end)
        {
            let rest = piece.split_off(address);
            self.put(rest);
        }
    }

    /// Removes whatever is within a range.
    pub fn take(&mut self, pages: Range<Address>) -> Vec<Piece> {
        self.cut_at(pages.start);
        self.cut_at(pages.end);
        self.0.extract_if(pages, |_, _| true).map(|(_, piece)| piece).collect()
    }

    /// A child has the same pages, which stay its parent's to account for.
    pub fn inherited(&self) -> Self {
        let disowned = |piece: &Piece| match piece.usage {
            Use::Open(_) => Piece { usage: Use::Open(None), ..piece.clone() },
            Use::Reserved => piece.clone(),
        };
        Self(self.0.iter().map(|(start, piece)| (*start, disowned(piece))).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_base::Nanos;

    fn piece(pages: Range<u64>, bytes: u64) -> Piece {
        Piece {
            pages: Address(pages.start)..Address(pages.end),
            usage: Use::Open(Some(Share { lot: Nanos(1), bytes })),
        }
    }

    #[test]
    fn a_range_takes_its_part_of_each_piece_and_no_byte_is_lost() {
        let mut pages = Pages::default();
        pages.put(piece(10..40, 100));
        pages.put(piece(50..60, 7));
        assert_eq!(pages.take(Address(20)..Address(30)), [piece(20..30, 33)]);
        assert_eq!(pages.take(Address(15)..Address(55)), [piece(15..20, 17), piece(30..40, 34), piece(50..55, 3)]);
        assert_eq!(pages.take(Address(15)..Address(55)), []);
        assert_eq!(pages.take(Address(0)..Address(99)), [piece(10..15, 16), piece(55..60, 4)]);
    }
}
