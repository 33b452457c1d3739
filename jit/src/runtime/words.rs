//! Values as the 64-bit words in which they cross between Rust and compiled code.
//!
//! A scalar is its bits. A tuple is its fields. A view is an address and a length, a buffer a header's address and a
//! generation, and a host value its handle.

use overdub_ir::{Argument, Array, Datum, Fault, Literal, Result, Slice, Type};
use smallvec::SmallVec;

use super::heap::PLACEHOLDER;
use super::{Context, Header};

pub type Words = SmallVec<[u64; 16]>;

/// The place among the arguments, and the handle, of each buffer that the caller gets back.
type Lent = SmallVec<[(usize, [u64; 2]); 1]>;

/// The zero-extended scalar of `bytes` bytes at `address`.
///
/// # Safety
/// There is an initialised, aligned scalar of that size at the address.
pub unsafe fn read_bits(address: u64, bytes: u64) -> u64 {
    let pointer = std::ptr::with_exposed_provenance::<u8>(address as usize);
    // SAFETY: as the caller promises.
    unsafe {
        match bytes {
            1 => pointer.read().into(),
            2 => pointer.cast::<u16>().read().into(),
            4 => pointer.cast::<u32>().read().into(),
            _ => pointer.cast::<u64>().read(),
        }
    }
}

fn address<T>(pointer: *const T) -> u64 {
    pointer.expose_provenance() as u64
}

#[inline]
pub fn view_words(start: *const u8, len: usize) -> [u64; 2] {
    [address(start), len as u64]
}

impl Context<'_, '_> {
    #[inline]
    pub fn encode_arguments(&mut self, arguments: &mut [Argument<'_>], words: &mut Words) -> Result<Lent> {
        let mut lent = Lent::new();
        for (place, argument) in arguments.iter_mut().enumerate() {
            match argument {
                Argument::Value(Datum::Scalar(literal)) => words.push(literal.bits()),
                Argument::Value(datum) => self.encode(datum, words)?,
                Argument::Slice(slice) => words.extend(view_words(slice.as_ptr(), slice.len())),
                Argument::SliceMut(slice) => {
                    let len = slice.as_slice().len();
                    words.extend(view_words(slice.as_mut_ptr(), len));
                }
                Argument::Buffer(array) => {
                    let handle = self.new_buffer(array.as_slice())?;
                    lent.push((place, handle));
                    words.extend_from_slice(&handle);
                }
                _ => unreachable!("the arguments were checked"),
            }
        }
        Ok(lent)
    }

    #[inline]
    pub fn return_buffers(&mut self, arguments: &mut [Argument<'_>], lent: &Lent) {
        for &(place, handle) in lent {
            if let Argument::Buffer(array) = &mut arguments[place] {
                let element = array.as_slice().element();
                // SAFETY: the handle is one of this context's, for a buffer of `element`s.
                **array = unsafe { copy_out(element, contents(handle).unwrap_or([0, 0])) };
            }
        }
    }

    pub(super) fn encode(&mut self, datum: &Datum, words: &mut Words) -> Result<()> {
        match datum {
            Datum::Scalar(literal) => words.push(literal.bits()),
            Datum::Tuple(fields) => fields.iter().try_for_each(|field| self.encode(field, words))?,
            Datum::Array(array) => words.extend(self.new_buffer(array.as_slice())?),
            Datum::Host(value) => words.push(self.heap().add_host(value.clone())),
            _ => unreachable!("the datum fits a type"),
        }
        Ok(())
    }

    fn new_buffer(&mut self, items: Slice<'_>) -> Result<[u64; 2]> {
        let header = self.heap().allocate(items.element(), items.len() as u64)?;
        // SAFETY: the header is live, and its new storage has room for the items.
        unsafe {
            (*header)
                .data
                .cast::<u8>()
                .copy_from_nonoverlapping(items.as_ptr(), items.len() * items.element().size() as usize);
            Ok([address(header), (*header).generation])
        }
    }

    /// Copies out a value of type `ty`.
    ///
    /// # Safety
    /// `words` begins with such a value, which compiled code made in this context.
    #[inline]
    pub unsafe fn decode(&mut self, ty: &Type, words: &mut dyn Iterator<Item = u64>) -> Result<Datum> {
        let mut word = || words.next().expect("there are words for the type");
        // SAFETY: the words are a value of type `ty`, and the memory of views lives as long as the call.
        unsafe {
            Ok(match ty {
                Type::Scalar(scalar) => Datum::Scalar(Literal::from_bits(*scalar, word())),
                Type::View(element, _) => Datum::Array(copy_out(element, [word(), word()])),
                Type::Buffer(element) => Datum::Array(copy_out(element, contents([word(), word()])?)),
                Type::Host(_) => Datum::Host(self.heap().host(word())?),
                Type::Tuple(tuple) => {
                    Datum::Tuple(tuple.fields().iter().map(|field| self.decode(field, words)).collect::<Result<_>>()?)
                }
                _ => unreachable!("the type was compiled"),
            })
        }
    }
}

/// A view of all of a buffer.
///
/// # Safety
/// The handle is one that the running call made.
unsafe fn contents([header, generation]: [u64; 2]) -> Result<[u64; 2], Fault> {
    // SAFETY: headers live as long as the call.
    let header = unsafe { &*std::ptr::with_exposed_provenance::<Header>(header as usize) };
    let is_dropped = header.generation != generation && generation != PLACEHOLDER;
    if is_dropped { Err(Fault::Dropped) } else { Ok([address(header.data), header.len]) }
}

/// # Safety
/// The view is of live `element`s.
unsafe fn copy_out(element: &Type, [start, len]: [u64; 2]) -> Array {
    let (start, size) = (std::ptr::with_exposed_provenance::<u8>(start as usize), element.size() as usize);
    let mut with_padding = Vec::new();
    let bytes = if len == 0 {
        &[]
    } else if element.as_scalar().is_some() {
        // SAFETY: the view's elements are initialised, and have no padding.
        unsafe { std::slice::from_raw_parts(start, len as usize * size) }
    } else {
        // Padding in a buffer is uninitialised, so only the scalars may be read.
        let leaves = element.leaves();
        with_padding.resize(len as usize * size, 0);
        for item in (0..with_padding.len()).step_by(size) {
            for &(offset, ty) in &leaves {
                let leaf = &mut with_padding[item + offset as usize..][..ty.bytes() as usize];
                // SAFETY: this is a scalar of one of the view's elements.
                leaf.copy_from_slice(unsafe {
                    std::slice::from_raw_parts(start.add(item + offset as usize), leaf.len())
                });
            }
        }
        &with_padding[..]
    };
    Array::from_bytes(element, bytes).expect("compiled code stores only valid elements")
}
