//! A function's arguments on their way to the device, and its results on their way back.

use overdub_ir::{Access, Argument, Datum, Fault, Result, Slice, Type};

use super::control::Control;
use super::device::Loaded;
use super::session::Session;
use crate::GpuProgram;
use crate::emit::datum;
use crate::layout::element;

pub enum DeviceArgument<'a, 'data> {
    /// It is copied there, and back if it may change.
    Host(&'a mut Argument<'data>),
    /// A view of device memory, as its address and length.
    Resident([u64; 2]),
}

fn bytes(slice: Slice<'_>) -> usize {
    slice.len() * slice.element().size() as usize
}

impl Control<'_, '_> {
    fn view_of(&mut self, slice: Slice<'_>) -> Result<[u64; 2]> {
        // SAFETY: the bytes are those of the slice.
        Ok([unsafe { self.session.copy_in(slice.as_ptr(), bytes(slice)) }?, slice.len() as u64])
    }

    fn buffer_of(&mut self, slice: Slice<'_>) -> Result<[u64; 2]> {
        let (handle, data) = self.new_buffer(slice.len() as u64, slice.element().size())?;
        // SAFETY: the bytes are those of the slice, and the buffer has room for them.
        unsafe { self.session.upload(data, slice.as_ptr(), bytes(slice)) }.map(|()| handle)
    }

    fn import(&mut self, datum: &Datum, words: &mut Vec<u64>) -> Result<()> {
        match datum {
            Datum::Scalar(literal) => words.push(literal.bits()),
            Datum::Tuple(fields) => fields.iter().try_for_each(|field| self.import(field, words))?,
            Datum::Array(array) => words.extend(self.buffer_of(array.as_slice())?),
            _ => unreachable!("host values were refused"),
        }
        Ok(())
    }

    fn export(&self, ty: &Type, words: &mut dyn Iterator<Item = u64>) -> Result<Datum> {
        let mut pair = || [(); 2].map(|()| words.next().expect("each leaf has a word"));
        let [address, len] = match ty {
            Type::Tuple(tuple) => {
                return tuple
                    .fields()
                    .iter()
                    .map(|field| self.export(field, words))
                    .collect::<Result<_>>()
                    .map(Datum::Tuple);
            }
            Type::View(..) => pair(),
            Type::Buffer(_) => self.contents(pair())?.ok_or(Fault::Dropped)?,
            _ => return Ok(datum(ty, words)),
        };
        // SAFETY: a view is of memory that lasts for the session.
        unsafe { self.session.fetch(address, element(ty), len as usize) }.map(Datum::Array)
    }

    fn write_back(&self, argument: &mut Argument<'_>, ty: &Type, words: &[u64]) -> Result<()> {
        match (argument, ty) {
            // SAFETY: the memory is the copy of this slice.
            (Argument::SliceMut(slice), Type::View(element, Access::Mutable)) => unsafe {
                self.session.download(slice.as_mut_ptr(), words[0], element, words[1] as usize)
            },
            (Argument::Buffer(array), _) => {
                let [address, len] = self.contents([words[0], words[1]])?.unwrap_or_default();
                // SAFETY: those are the buffer's elements.
                unsafe { self.session.fetch(address, element(ty), len as usize) }.map(|new| **array = new)
            }
            _ => Ok(()),
        }
    }
}

impl GpuProgram {
    /// Runs the function. What it wrote is copied back also after a failure.
    ///
    /// # Safety
    /// `loaded` is its PTX, and the arguments fit its parameters. The resident ones are the session's to use so.
    pub unsafe fn run(
        &self,
        session: &mut Session<'_>,
        loaded: &Loaded,
        arguments: &mut [DeviceArgument<'_, '_>],
    ) -> Result<Vec<Datum>> {
        let (mut control, signature) = (Control::new(self, loaded, session), self.module.entry().signature());
        let mut params = Vec::new();
        for argument in arguments.iter() {
            let mut words = Vec::new();
            match argument {
                DeviceArgument::Resident(view) => words.extend(view),
                DeviceArgument::Host(Argument::Value(datum)) => control.import(datum, &mut words)?,
                DeviceArgument::Host(Argument::Slice(slice)) => words.extend(control.view_of(*slice)?),
                DeviceArgument::Host(Argument::SliceMut(slice)) => words.extend(control.view_of(slice.as_slice())?),
                DeviceArgument::Host(Argument::Buffer(array)) => words.extend(control.buffer_of(array.as_slice())?),
                DeviceArgument::Host(_) => unreachable!("it fits a parameter"),
            }
            params.push(words);
        }
        let outcome = control.call(params.concat()).and_then(|words| {
            let mut words = words.into_iter();
            signature.results.iter().map(|ty| control.export(ty, &mut words)).collect()
        });
        let mut copied = Ok(());
        for ((argument, ty), words) in arguments.iter_mut().zip(&signature.params).zip(&params) {
            if let DeviceArgument::Host(argument) = argument {
                copied = copied.and(control.write_back(argument, ty, words));
            }
        }
        outcome.and_then(|results| copied.map(|()| results))
    }
}
