//! The interpreter's values, buffers and host values.

use std::collections::HashMap;
use std::rc::Rc;

use super::Cells;
use crate::packed::{self, AlignedBytes};
use crate::{Argument, Array, Data, Datum, Error, ErrorKind, Fault, HostValue, Literal, Result, Scalar, Slice, Type};

/// The handle of a placeholder.
const NO_HANDLE: u64 = 0;

#[derive(Clone)]
pub(super) enum Cell {
    Scalar(Literal),
    Tuple(Rc<[Cell]>),
    View(View),
    /// A buffer or host value. Handles are never reused.
    Handle(u64),
}

impl Cell {
    pub fn placeholder(ty: &Type) -> Cell {
        match ty {
            Type::Scalar(scalar) => Cell::Scalar(Literal::from_bits(*scalar, 0)),
            Type::Tuple(tuple) => Cell::Tuple(tuple.fields().iter().map(Cell::placeholder).collect()),
            Type::View(..) => Cell::View(View::whole(Origin::Nothing, 0)),
            Type::Buffer(_) | Type::Host(_) => Cell::Handle(NO_HANDLE),
        }
    }

    pub fn literal(&self) -> Literal {
        match self {
            Cell::Scalar(literal) => *literal,
            _ => unreachable!("the module was verified"),
        }
    }

    pub fn index(&self) -> u64 {
        self.literal().bits()
    }

    /// The plain value of type `ty` at `offset`, given a way to read each scalar.
    fn read(ty: &Type, offset: usize, scalar: &dyn Fn(usize, Scalar) -> Literal) -> Cell {
        let Type::Tuple(tuple) = ty else {
            return Cell::Scalar(scalar(offset, ty.as_scalar().expect("elements are plain")));
        };
        let fields = tuple.fields().iter().zip(tuple.offsets());
        Cell::Tuple(fields.map(|(field, &inner)| Cell::read(field, offset + inner as usize, scalar)).collect())
    }

    /// Hands each scalar of this plain value to `scalar`, with its offset.
    fn write(&self, ty: &Type, offset: usize, scalar: &mut dyn FnMut(usize, Literal)) {
        let (Cell::Tuple(cells), Type::Tuple(tuple)) = (self, ty) else { return scalar(offset, self.literal()) };
        for ((cell, field), &inner) in cells.iter().zip(tuple.fields()).zip(tuple.offsets()) {
            cell.write(field, offset + inner as usize, scalar);
        }
    }

    fn write_into(&self, ty: &Type, bytes: &mut [u8]) {
        self.write(ty, 0, &mut |offset, value| packed::write(&mut bytes[offset..], value));
    }
}

#[derive(Clone)]
enum Origin {
    Nothing,
    Argument(usize),
    Data(Data),
    Buffer { handle: u64, version: u64 },
}

#[derive(Clone)]
pub(super) struct View {
    origin: Origin,
    /// In bytes.
    start: u64,
    len: u64,
}

impl View {
    fn whole(origin: Origin, len: usize) -> View {
        View { origin, start: 0, len: len as u64 }
    }

    pub fn of_data(data: &Data) -> View {
        View::whole(Origin::Data(data.clone()), data.len())
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn subview(&self, element: &Type, start: u64, end: u64) -> Result<View, Fault> {
        if start > end || end > self.len {
            return Err(Fault::Range { start, end, len: self.len });
        }
        Ok(View { origin: self.origin.clone(), start: self.start + start * element.size(), len: end - start })
    }

    pub fn part(&self, element: &Type, index: u64, field: u32, count: u32) -> Result<View, Fault> {
        let Type::Tuple(tuple) = element else { unreachable!("the module was verified") };
        let start = self.offset(element, index)? as u64 + tuple.offsets()[field as usize];
        Ok(View { origin: self.origin.clone(), start, len: count.into() })
    }

    fn offset(&self, element: &Type, index: u64) -> Result<usize, Fault> {
        if index >= self.len {
            return Err(Fault::Index { index, len: self.len });
        }
        Ok((self.start + index * element.size()) as usize)
    }
}

struct Buffer {
    element_size: usize,
    bytes: AlignedBytes,
    /// Counts the changes of length, each of which ends the views made before it.
    version: u64,
}

pub(super) struct Memory<'a, 'data> {
    arguments: &'a mut [Argument<'data>],
    /// The argument and handle of each buffer that the caller gets back.
    lent: Vec<(usize, u64)>,
    buffers: HashMap<u64, Buffer>,
    hosts: HashMap<u64, HostValue>,
    last_handle: u64,
}

impl<'a, 'data> Memory<'a, 'data> {
    /// The memory of a call, and the values of its parameters.
    pub fn new(arguments: &'a mut [Argument<'data>]) -> (Self, Cells) {
        let mut memory = Memory {
            arguments: &mut [],
            lent: Vec::new(),
            buffers: HashMap::new(),
            hosts: HashMap::new(),
            last_handle: NO_HANDLE,
        };
        let mut params = Cells::new();
        for (place, argument) in arguments.iter().enumerate() {
            let view = |slice: Slice<'_>| Cell::View(View::whole(Origin::Argument(place), slice.len()));
            params.push(match argument {
                Argument::Value(datum) => memory.import(datum),
                Argument::Slice(slice) => view(*slice),
                Argument::SliceMut(slice) => view(slice.as_slice()),
                Argument::Buffer(array) => {
                    memory.lent.push((place, memory.last_handle + 1));
                    memory.import_array(array.as_slice())
                }
            });
        }
        memory.arguments = arguments;
        (memory, params)
    }

    pub fn write_back_buffers(&mut self) {
        for &(place, handle) in &self.lent {
            if let Argument::Buffer(array) = &mut self.arguments[place] {
                let bytes = self.buffers.get(&handle).map_or(&[][..], |buffer| buffer.bytes.get());
                **array = Array::from_bytes(array.as_slice().element(), bytes).expect("buffers hold valid elements");
            }
        }
    }

    pub fn import(&mut self, datum: &Datum) -> Cell {
        match datum {
            Datum::Scalar(literal) => Cell::Scalar(*literal),
            Datum::Tuple(fields) => Cell::Tuple(fields.iter().map(|field| self.import(field)).collect()),
            Datum::Array(array) => self.import_array(array.as_slice()),
            Datum::Host(value) => {
                self.last_handle += 1;
                self.hosts.insert(self.last_handle, value.clone());
                Cell::Handle(self.last_handle)
            }
        }
    }

    fn import_array(&mut self, slice: Slice<'_>) -> Cell {
        self.add_buffer(slice.element(), slice.packed())
    }

    pub fn export_all(&mut self, cells: &[Cell], types: &[Type]) -> Result<Vec<Datum>> {
        cells.iter().zip(types).map(|(cell, ty)| self.export(cell, ty)).collect()
    }

    fn export(&mut self, cell: &Cell, ty: &Type) -> Result<Datum> {
        Ok(match (cell, ty) {
            (Cell::Tuple(fields), Type::Tuple(tuple)) => Datum::Tuple(self.export_all(fields, tuple.fields())?),
            (Cell::Handle(NO_HANDLE), Type::Host(_)) => Datum::Host(HostValue::new(())),
            (Cell::Handle(handle), Type::Host(_)) => Datum::Host(self.hosts.get(handle).ok_or(Fault::Dropped)?.clone()),
            (&Cell::Handle(handle), Type::Buffer(element)) => {
                let bytes = if handle == NO_HANDLE { &[] } else { self.buffer(handle)?.bytes.get() };
                Datum::Array(Array::from_bytes(element, bytes).expect("buffers hold valid elements"))
            }
            (Cell::View(view), Type::View(element, _)) => {
                self.check_fresh(view)?;
                let mut bytes = vec![0; (view.len * element.size()) as usize];
                for (index, item) in (0..).zip(bytes.chunks_exact_mut(element.size() as usize)) {
                    self.load(view, element, index)?.write_into(element, item);
                }
                Datum::Array(Array::from_bytes(element, &bytes).expect("views hold valid elements"))
            }
            _ => Datum::Scalar(cell.literal()),
        })
    }

    pub fn load(&self, view: &View, element: &Type, index: u64) -> Result<Cell> {
        self.check_fresh(view)?;
        let offset = view.offset(element, index)?;
        let bytes = match &view.origin {
            Origin::Buffer { handle, .. } => self.buffers[handle].bytes.get(),
            Origin::Data(data) => data.as_bytes(),
            &Origin::Argument(argument) => {
                return Ok(Cell::read(element, offset, &|offset, ty| self.slice(argument).read(offset, ty)));
            }
            Origin::Nothing => unreachable!("an empty view has no places"),
        };
        Ok(Cell::read(element, offset, &|offset, ty| Literal::from_bits(ty, packed::read_bits(&bytes[offset..], ty))))
    }

    pub fn store(&mut self, view: &View, element: &Type, index: u64, value: &Cell) -> Result<()> {
        self.check_fresh(view)?;
        let offset = view.offset(element, index)?;
        match view.origin {
            Origin::Buffer { handle, .. } => {
                value.write_into(element, &mut self.buffer(handle)?.bytes.get_mut()[offset..]);
            }
            Origin::Argument(argument) => match &mut self.arguments[argument] {
                Argument::SliceMut(slice) => value.write(element, offset, &mut |at, value| slice.write(at, value)),
                _ => unreachable!("the module was verified"),
            },
            Origin::Nothing | Origin::Data(_) => unreachable!("there is no place to write"),
        }
        Ok(())
    }

    pub fn alloc(&mut self, element: &Type, fill: &Cell, len: u64) -> Result<Cell> {
        let mut bytes = AlignedBytes::default();
        bytes.resize(len.checked_mul(element.size()).ok_or(Fault::OutOfMemory)?)?;
        bytes.get_mut().chunks_exact_mut(element.size() as usize).for_each(|item| fill.write_into(element, item));
        Ok(self.add_buffer(element, bytes))
    }

    pub fn push(&mut self, handle: u64, element: &Type, value: &Cell) -> Result<()> {
        let buffer = self.buffer(handle)?;
        let end = buffer.bytes.get().len();
        buffer.bytes.resize(end as u64 + element.size())?;
        value.write_into(element, &mut buffer.bytes.get_mut()[end..]);
        buffer.version += 1;
        Ok(())
    }

    pub fn truncate(&mut self, handle: u64, len: u64) -> Result<()> {
        let buffer = self.buffer(handle)?;
        buffer.bytes.resize(len.saturating_mul(buffer.element_size as u64).min(buffer.bytes.get().len() as u64))?;
        buffer.version += 1;
        Ok(())
    }

    pub fn view(&self, handle: u64) -> View {
        match self.buffers.get(&handle) {
            Some(Buffer { element_size, bytes, version }) => {
                View::whole(Origin::Buffer { handle, version: *version }, bytes.get().len() / element_size)
            }
            None if handle == NO_HANDLE => View::whole(Origin::Nothing, 0),
            None => View::whole(Origin::Buffer { handle, version: 0 }, 0),
        }
    }

    pub fn drop(&mut self, handle: u64) -> Result<()> {
        let was_live = self.buffers.remove(&handle).is_some() || self.hosts.remove(&handle).is_some();
        if was_live || handle == NO_HANDLE { Ok(()) } else { Err(Fault::Dropped.into()) }
    }

    fn add_buffer(&mut self, element: &Type, bytes: AlignedBytes) -> Cell {
        self.last_handle += 1;
        self.buffers.insert(self.last_handle, Buffer { element_size: element.size() as usize, bytes, version: 0 });
        Cell::Handle(self.last_handle)
    }

    fn buffer(&mut self, handle: u64) -> Result<&mut Buffer, Fault> {
        self.buffers.get_mut(&handle).ok_or(Fault::Dropped)
    }

    fn check_fresh(&self, view: &View) -> Result<()> {
        match view.origin {
            Origin::Buffer { handle, version }
                if self.buffers.get(&handle).is_none_or(|now| now.version != version) =>
            {
                let message = "a view was used after its buffer changed length or was dropped";
                Err(Error::new(ErrorKind::Invalid, message).with_help("take a new view"))
            }
            _ => Ok(()),
        }
    }

    fn slice(&self, argument: usize) -> Slice<'_> {
        match &self.arguments[argument] {
            Argument::Slice(slice) => *slice,
            Argument::SliceMut(slice) => slice.as_slice(),
            _ => unreachable!("only slices are the origin of a view"),
        }
    }
}
