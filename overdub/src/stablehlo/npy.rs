//! Version 1.0 of NumPy's file format, for little-endian arrays in row-major order.

use overdub_arrays::block::ArrayType;
use overdub_ir::{Literal, Primitive, Scalar};

use crate::Array;

const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";

fn descriptor(ty: Scalar) -> String {
    let kinds = [(ty == Scalar::Bool, 'b'), (ty.is_float(), 'f'), (ty.is_signed(), 'i')];
    let kind = kinds.into_iter().find(|kind| kind.0).map_or('u', |kind| kind.1);
    format!("{}{kind}{}", if ty.bytes() == 1 { '|' } else { '<' }, ty.bytes())
}

pub fn encode(ArrayType { ty, shape }: &ArrayType, elements: &[Literal]) -> Vec<u8> {
    let shape: String = shape.iter().map(|len| format!("{len}, ")).collect();
    let header = format!("{{'descr': '{}', 'fortran_order': False, 'shape': ({shape}), }}", descriptor(*ty));
    // The elements start at a multiple of 64 bytes.
    let len = (MAGIC.len() + 2 + header.len() + 1).next_multiple_of(64) - MAGIC.len() - 2;
    let mut bytes = [MAGIC, &(len as u16).to_le_bytes(), format!("{header:0$}\n", len - 1).as_bytes()].concat();
    elements.iter().for_each(|element| bytes.extend(&element.bits().to_le_bytes()[..ty.bytes() as usize]));
    bytes
}

pub fn decode<T: Primitive>(bytes: &[u8]) -> Result<Array<T>, String> {
    let parse = || {
        let (len, rest) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        let (header, elements) = rest.split_at_checked(u16::from_le_bytes(*len).into())?;
        let header = str::from_utf8(header).ok().filter(|header| header.contains("'fortran_order': False"))?;
        let between = |open: &str, close: char| Some(header.split_once(open)?.1.split_once(close)?.0);
        let lengths = between("'shape': (", ')')?.split(',').map(str::trim).filter(|len| !len.is_empty());
        Some((
            between("'descr': '", '\'')?,
            lengths.map(|len| len.parse().ok()).collect::<Option<Vec<usize>>>()?,
            elements,
        ))
    };
    let (ty, shape, elements) = parse().ok_or("it is no NumPy file of version 1.0 in row-major order")?;
    if ty != descriptor(T::TYPE) {
        return Err(format!("its elements are `{ty}`, which is not `{}`", T::TYPE));
    }
    let (size, element) =
        (T::TYPE.bytes() as usize, |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)));
    let array = Array::if_consistent(&shape, elements.chunks(size).map(|bytes| T::from_bits(element(bytes))).collect());
    let array = array.filter(|_| elements.len().is_multiple_of(size));
    array.ok_or_else(|| format!("its {} bytes of elements don't make the shape {shape:?}", elements.len()))
}
