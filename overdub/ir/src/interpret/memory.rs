//! The interpreter's values, buffers and host values.

use std::collections::HashMap;
use std::rc::Rc;

use super::Cells;
use crate::{Argument, Array, Datum, Error, ErrorKind, Fault, HostValue, Literal, Result, Scalar, Slice, Type};

#[derive(Clone)]
pub(super) enum Cell {
    Scalar(Literal),
    Tuple(Rc<[Cell]>),
    View(View),
    /// A buffer or host value. Handles are never reused, and zero is always dropped.
    Handle(u64),
}

impl Cell {
    pub fn placeholder(ty: &Type) -> Cell {
        match ty {
            Type::Scalar(scalar) => Cell::Scalar(Literal::from_bits(*scalar, 0)),
            Type::Tuple(tuple) => Cell::Tuple(tuple.fields().iter().map(Cell::placeholder).collect()),
            Type::View(element, _) => {
                Cell::View(View { origin: Origin::Nothing(element.as_scalar()), start: 0, len: 0 })
            }
            Type::Buffer(_) | Type::Host(_) => Cell::Handle(0),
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
}

#[derive(Clone, Copy)]
enum Origin {
    Nothing(Option<Scalar>),
    Argument(usize),
    Buffer { handle: u64, version: u64 },
}

#[derive(Clone, Copy)]
pub(super) struct View {
    origin: Origin,
    start: u64,
    len: u64,
}

impl View {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn subview(&self, start: u64, end: u64) -> Result<View, Fault> {
        if start > end || end > self.len {
            return Err(Fault::Range { start, end, len: self.len });
        }
        Ok(View { origin: self.origin, start: self.start + start, len: end - start })
    }

    fn place(&self, index: u64) -> Result<usize, Fault> {
        if index < self.len { Ok((self.start + index) as usize) } else { Err(Fault::Index { index, len: self.len }) }
    }
}

struct Buffer {
    element: Option<Scalar>,
    items: Vec<Cell>,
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
    pub fn new(arguments: &'a mut [Argument<'data>]) -> Result<(Self, Cells)> {
        let mut memory = Memory {
            arguments: &mut [],
            lent: Vec::new(),
            buffers: HashMap::new(),
            hosts: HashMap::new(),
            last_handle: 0,
        };
        let mut params = Cells::new();
        for (place, argument) in arguments.iter().enumerate() {
            let view = |slice: Slice<'_>| {
                Cell::View(View { origin: Origin::Argument(place), start: 0, len: slice.len() as u64 })
            };
            params.push(match argument {
                Argument::Value(datum) => memory.import(datum)?,
                Argument::Slice(slice) => view(*slice),
                Argument::SliceMut(slice) => view(slice.as_slice()),
                Argument::Buffer(array) => {
                    memory.lent.push((place, memory.last_handle + 1));
                    memory.import_array(array.as_slice())
                }
            });
        }
        memory.arguments = arguments;
        Ok((memory, params))
    }

    pub fn write_back_buffers(&mut self) {
        for &(place, handle) in &self.lent {
            if let Argument::Buffer(array) = &mut self.arguments[place] {
                let items = self.buffers.get(&handle).map_or(&[][..], |buffer| &buffer.items);
                **array = Array::from_bits(array.as_slice().element(), items.iter().map(Cell::index));
            }
        }
    }

    pub fn import(&mut self, datum: &Datum) -> Result<Cell> {
        Ok(match datum {
            Datum::Scalar(literal) => Cell::Scalar(*literal),
            Datum::Tuple(fields) => Cell::Tuple(fields.iter().map(|field| self.import(field)).collect::<Result<_>>()?),
            Datum::Array(array) => self.import_array(array.as_slice()),
            Datum::Host(value) => {
                self.last_handle += 1;
                self.hosts.insert(self.last_handle, value.clone());
                Cell::Handle(self.last_handle)
            }
        })
    }

    fn import_array(&mut self, slice: Slice<'_>) -> Cell {
        self.add_buffer(Some(slice.element()), (0..).map_while(|index| slice.get(index)).map(Cell::Scalar).collect())
    }

    pub fn export(&mut self, cell: &Cell) -> Result<Datum> {
        Ok(match cell {
            Cell::Scalar(literal) => Datum::Scalar(*literal),
            Cell::Tuple(fields) => Datum::Tuple(fields.iter().map(|field| self.export(field)).collect::<Result<_>>()?),
            Cell::Handle(handle) => match self.hosts.get(handle) {
                Some(value) => Datum::Host(value.clone()),
                None => {
                    let view = self.view(*handle)?;
                    self.export(&Cell::View(view))?
                }
            },
            Cell::View(view) => {
                let element = match view.origin {
                    Origin::Nothing(element) => element,
                    Origin::Argument(place) => Some(self.slice(place).element()),
                    Origin::Buffer { handle, version } => self.viewed(handle, version)?.element,
                };
                let bits =
                    (0..view.len).map(|index| Ok(self.load(view, index)?.index())).collect::<Result<Vec<_>>>()?;
                Datum::Array(Array::from_bits(element.expect("the module was verified"), bits.into_iter()))
            }
        })
    }

    pub fn load(&mut self, view: &View, index: u64) -> Result<Cell> {
        let place = view.place(index)?;
        Ok(match view.origin {
            Origin::Buffer { handle, version } => self.viewed(handle, version)?.items[place].clone(),
            Origin::Argument(argument) => {
                Cell::Scalar(self.slice(argument).get(place).expect("a view is within its origin"))
            }
            Origin::Nothing(_) => unreachable!("an empty view has no places"),
        })
    }

    pub fn store(&mut self, view: &View, index: u64, value: &Cell) -> Result<()> {
        let place = view.place(index)?;
        match view.origin {
            Origin::Buffer { handle, version } => self.viewed(handle, version)?.items[place] = value.clone(),
            Origin::Argument(argument) => match &mut self.arguments[argument] {
                Argument::SliceMut(slice) => slice.set(place, value.literal()),
                _ => unreachable!("the module was verified"),
            },
            Origin::Nothing(_) => unreachable!("an empty view has no places"),
        }
        Ok(())
    }

    pub fn alloc(&mut self, element: &Type, fill: &Cell, len: u64) -> Result<Cell> {
        let mut items = Vec::new();
        let len =
            usize::try_from(len).ok().filter(|&len| items.try_reserve_exact(len).is_ok()).ok_or(Fault::OutOfMemory)?;
        items.resize(len, fill.clone());
        Ok(self.add_buffer(element.as_scalar(), items))
    }

    pub fn push(&mut self, handle: u64, value: &Cell) -> Result<()> {
        let buffer = self.buffer(handle)?;
        buffer.items.try_reserve(1).map_err(|_| Fault::OutOfMemory)?;
        buffer.items.push(value.clone());
        buffer.version += 1;
        Ok(())
    }

    pub fn truncate(&mut self, handle: u64, len: u64) -> Result<()> {
        let buffer = self.buffer(handle)?;
        buffer.items.truncate(usize::try_from(len).unwrap_or(usize::MAX));
        buffer.version += 1;
        Ok(())
    }

    pub fn view(&mut self, handle: u64) -> Result<View> {
        let buffer = self.buffer(handle)?;
        Ok(View {
            origin: Origin::Buffer { handle, version: buffer.version },
            start: 0,
            len: buffer.items.len() as u64,
        })
    }

    pub fn drop(&mut self, handle: u64) -> Result<()> {
        let was_live = self.buffers.remove(&handle).is_some() || self.hosts.remove(&handle).is_some();
        if was_live { Ok(()) } else { Err(Fault::Dropped.into()) }
    }

    fn add_buffer(&mut self, element: Option<Scalar>, items: Vec<Cell>) -> Cell {
        self.last_handle += 1;
        self.buffers.insert(self.last_handle, Buffer { element, items, version: 0 });
        Cell::Handle(self.last_handle)
    }

    fn buffer(&mut self, handle: u64) -> Result<&mut Buffer, Fault> {
        self.buffers.get_mut(&handle).ok_or(Fault::Dropped)
    }

    fn viewed(&mut self, handle: u64, version: u64) -> Result<&mut Buffer> {
        let buffer = self.buffers.get_mut(&handle).filter(|buffer| buffer.version == version);
        buffer.ok_or_else(|| {
            Error::new(ErrorKind::Invalid, "a view was used after its buffer changed length or was dropped")
                .with_help("take a new view")
        })
    }

    fn slice(&self, argument: usize) -> Slice<'_> {
        match &self.arguments[argument] {
            Argument::Slice(slice) => *slice,
            Argument::SliceMut(slice) => slice.as_slice(),
            _ => unreachable!("only slices are the origin of a view"),
        }
    }
}
