//! Checked reading and writing of integers and strings.

/// Reads from the front of a slice. Every read gives `None` past the end.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    swapped: bool,
}

macro_rules! read_integers {
    ($($name:ident),*) => {$(
        #[doc = concat!("The next `", stringify!($name), "`.")]
        #[inline]
        pub fn $name(&mut self) -> Option<$name> {
            let (bytes, rest) = self.rest.split_first_chunk()?;
            self.rest = rest;
            let value = $name::from_ne_bytes(*bytes);
            Some(if self.swapped { value.swap_bytes() } else { value })
        }
    )*};
}

impl<'a> Cursor<'a> {
    /// Reads bytes of this machine's byte order.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::with_order(bytes, false)
    }

    /// `swapped` says that the bytes come from a machine of the other byte order.
    #[inline]
    pub fn with_order(bytes: &'a [u8], swapped: bool) -> Self {
        Self { rest: bytes, swapped }
    }

    read_integers!(u8, u16, u32, u64, i32);

    /// What has not been read yet.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Whether the bytes come from a machine of the other byte order.
    pub fn is_swapped(&self) -> bool {
        self.swapped
    }

    /// The next `length` bytes.
    #[inline]
    pub fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(usize::try_from(length).ok()?)?;
        self.rest = rest;
        Some(taken)
    }

    /// The next `length` bytes, as a cursor of the same byte order.
    #[inline]
    pub fn section(&mut self, length: u64) -> Option<Self> {
        Some(Self { rest: self.take(length)?, swapped: self.swapped })
    }

    /// The next `count` words. They are never swapped.
    #[inline]
    pub fn words(&mut self, count: u64) -> Option<Words<'a>> {
        Some(Words(self.take(count.checked_mul(8)?)?.as_chunks().0))
    }

    /// A string that ends at a NUL, which is consumed.
    pub fn c_string(&mut self) -> Option<&'a [u8]> {
        let text = self.take(memchr::memchr(0, self.rest)? as u64)?;
        self.take(1)?;
        Some(text)
    }

    /// A 32-bit length, then that many bytes.
    #[inline]
    pub fn blob(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()?;
        self.take(length.into())
    }

    /// A string as header features store it: a blob that is padded with NULs.
    pub fn string(&mut self) -> Option<String> {
        Some(oxperf_base::text::printable_bytes(until_nul(self.blob()?)))
    }

    /// A 32-bit count, then that many items. The count allocates nothing: the bytes run out first.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.u32()?).map(|_| item(self)).collect()
    }
}

/// Native 64-bit words, read in place whatever their alignment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Words<'a>(&'a [[u8; 8]]);

impl<'a> Words<'a> {
    /// For words that are in memory already.
    pub fn of(words: &'a [u64]) -> Self {
        Self(zerocopy::IntoBytes::as_bytes(words).as_chunks().0)
    }

    /// The number of words.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no words.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` past the end.
    #[inline]
    pub fn get(&self, index: usize) -> Option<u64> {
        self.0.get(index).copied().map(u64::from_ne_bytes)
    }

    /// The words, in order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + use<'a> {
        self.0.iter().copied().map(u64::from_ne_bytes)
    }
}

/// The native word that starts `offset` bytes in.
#[inline]
pub fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Cursor::new(bytes.get(offset..)?).u64()
}

/// The bytes before the first NUL, or all of them.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// A member of one of the kernel's 64-bit bit fields, as a little-endian compiler lays it out.
#[derive(Clone, Copy)]
pub(crate) struct BitField {
    pub start: u32,
    pub width: u32,
}

impl BitField {
    #[inline]
    pub fn of(self, word: u64) -> u64 {
        (word >> self.start) & ((1 << self.width) - 1)
    }

    #[inline]
    pub fn is_set_in(self, word: u64) -> bool {
        self.of(word) != 0
    }
}

/// Appends in native byte order.
pub trait Put {
    /// Bytes as they are.
    fn put(&mut self, bytes: &[u8]) -> &mut Self;

    /// Two bytes.
    fn put_u16(&mut self, value: u16) -> &mut Self {
        self.put(&value.to_ne_bytes())
    }

    /// Four bytes.
    fn put_u32(&mut self, value: u32) -> &mut Self {
        self.put(&value.to_ne_bytes())
    }

    /// Eight bytes.
    fn put_u64(&mut self, value: u64) -> &mut Self {
        self.put(&value.to_ne_bytes())
    }

    /// Eight bytes for each, with no count before them.
    fn put_words(&mut self, words: &[u64]) -> &mut Self {
        for word in words {
            self.put_u64(*word);
        }
        self
    }

    /// `bytes`, cut or filled with NULs to `length`.
    fn put_padded(&mut self, bytes: &[u8], length: usize) -> &mut Self {
        let kept = bytes.len().min(length);
        self.put(&bytes[..kept]).put(&vec![0; length - kept])
    }

    /// A NUL-terminated string, padded to whole words.
    fn put_c_string(&mut self, text: &[u8]) -> &mut Self {
        self.put_padded(text, (text.len() + 1).next_multiple_of(8))
    }

    /// The counterpart of [`Cursor::blob`].
    fn put_blob(&mut self, bytes: &[u8]) -> &mut Self {
        self.put_u32(bytes.len() as u32).put(bytes)
    }

    /// The counterpart of [`Cursor::string`].
    fn put_string(&mut self, text: &str) -> &mut Self {
        let length = (text.len() + 1).next_multiple_of(64);
        self.put_u32(length as u32).put_padded(text.as_bytes(), length)
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.extend_from_slice(bytes);
        self
    }
}
