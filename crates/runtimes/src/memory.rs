//! The memory of a process that is running, and so changes as it is read.

use oxperf_base::Address;

/// The most that one read may ask for. A length that comes from the process may be anything.
pub const LARGEST_READ: usize = 16 << 20;

/// Reads another process. Each read is a system call. `None` means that nothing is there, or that the process has gone.
pub trait Memory {
    /// Fills all of `out` from `address` on.
    fn read(&self, address: Address, out: &mut [u8]) -> Option<()>;

    /// Reads `size` bytes from each address, one after another into the result.
    fn read_each(&self, addresses: &[Address], size: usize) -> Option<Vec<u8>> {
        let mut all = vec![0; addresses.len() * size];
        for (address, out) in addresses.iter().zip(all.chunks_mut(size)) {
            self.read(*address, out)?;
        }
        Some(all)
    }

    /// Reads up to [`LARGEST_READ`] bytes.
    fn bytes(&self, address: Address, size: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; Some(size).filter(|size| *size <= LARGEST_READ)?];
        self.read(address, &mut bytes)?;
        Some(bytes)
    }

    /// Reads eight bytes.
    fn word(&self, address: Address) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes)?;
        Some(u64::from_le_bytes(bytes))
    }

    /// Reads a pointer. `None` also for a null one.
    fn pointer(&self, address: Address) -> Option<Address> {
        self.word(address).filter(|word| *word != 0).map(Address)
    }

    /// Reads four bytes.
    fn u32(&self, address: Address) -> Option<u32> {
        let mut bytes = [0; 4];
        self.read(address, &mut bytes)?;
        Some(u32::from_le_bytes(bytes))
    }
}

/// The fields of a structure that has been read whole. `None` for one that is past its end.
pub trait Fields {
    /// Eight bytes.
    fn word_at(&self, offset: usize) -> Option<u64>;
    /// Four bytes.
    fn u32_at(&self, offset: usize) -> Option<u32>;
    /// Two bytes.
    fn u16_at(&self, offset: usize) -> Option<u16>;

    /// `None` also for a null pointer.
    fn pointer_at(&self, offset: usize) -> Option<Address> {
        self.word_at(offset).filter(|word| *word != 0).map(Address)
    }
}

impl Fields for [u8] {
    fn word_at(&self, offset: usize) -> Option<u64> {
        self.get(offset..)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    fn u32_at(&self, offset: usize) -> Option<u32> {
        self.get(offset..)?.first_chunk().copied().map(u32::from_le_bytes)
    }

    fn u16_at(&self, offset: usize) -> Option<u16> {
        self.get(offset..)?.first_chunk().copied().map(u16::from_le_bytes)
    }
}
