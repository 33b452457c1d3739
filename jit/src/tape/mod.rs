//! The fast entry: straight-line arithmetic over columns, which runs at once and compiles in microseconds.
//!
//! A [`Stencil`] is a function of floats that has been through the optimiser and the vectoriser once. A [`Tape`] applies
//! stencils to columns and scalars. An [`Evaluator`] runs it as a *plan*, with one small kernel for each step, or as one
//! kernel made of copies of the stencils' lane graphs. Both have the bits of the stencils' IR.

mod cache;
mod compose;
mod evaluator;
mod memory;
mod pages;
mod plan;
mod stencil;

use overdub_ir::{Result, Scalar};
use smallvec::SmallVec;

pub use self::evaluator::{Evaluator, Statistics, Strategy, Tile};
pub use self::stencil::Stencil;
pub use crate::vector::template::over_rows;
use crate::{Options, Vectors};

/// A value of a [`Tape`], for each row. It is good until the tape restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source(Kind, u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Column,
    Scalar,
    Step,
}

impl Source {
    fn index(self) -> usize {
        self.1 as usize
    }
}

/// All that the code of a tape depends on. That code takes a word for each output, then each column, then each scalar.
#[derive(Clone, PartialEq)]
struct Structure {
    ty: Scalar,
    vectors: Vectors,
    column_count: usize,
    stencils: Vec<&'static Stencil>,
    /// Those of each step in turn.
    arguments: Vec<Source>,
    outputs: Vec<Source>,
}

impl Structure {
    fn new(ty: Scalar, vectors: Vectors) -> Structure {
        Structure { ty, vectors, column_count: 0, stencils: Vec::new(), arguments: Vec::new(), outputs: Vec::new() }
    }

    fn steps(&self) -> impl Iterator<Item = (&'static Stencil, &[Source])> {
        let mut rest = &self.arguments[..];
        self.stencils.iter().map(move |&stencil| {
            let own;
            (own, rest) = rest.split_at(stencil.reads.len());
            (stencil, own)
        })
    }

    /// The count of words that are addresses.
    fn stream_count(&self) -> usize {
        self.outputs.len() + self.column_count
    }

    fn element_bytes(&self) -> usize {
        self.ty.bytes() as usize
    }
}

/// Steps over columns and scalars of one float type. It keeps its memory when it restarts.
pub struct Tape {
    structure: Structure,
    /// The caller's number for each column that is read, and the other way round.
    columns: Vec<usize>,
    column_places: Vec<Option<u32>>,
    scalars: Vec<u64>,
}

impl Tape {
    /// An empty tape of `f64`s, for the vectors that `options` choose.
    pub fn new(options: Options) -> Result<Tape> {
        let structure = Structure::new(Scalar::F64, options.chosen_vectors()?);
        Ok(Tape { structure, columns: Vec::new(), column_places: Vec::new(), scalars: Vec::new() })
    }

    /// Empties the tape, and gives it the float type `ty`.
    pub fn restart(&mut self, ty: Scalar) {
        assert!(ty.is_float());
        let Structure { stencils, arguments, outputs, .. } = &mut self.structure;
        stencils.clear();
        arguments.clear();
        outputs.clear();
        (self.structure.ty, self.structure.column_count) = (ty, 0);
        self.columns.drain(..).for_each(|column| self.column_places[column] = None);
        self.scalars.clear();
    }

    /// The column with this number.
    #[inline]
    pub fn column(&mut self, number: usize) -> Source {
        if number >= self.column_places.len() {
            self.column_places.resize(number + 1, None);
        }
        let place = *self.column_places[number].get_or_insert_with(|| {
            self.columns.push(number);
            self.structure.column_count += 1;
            self.columns.len() as u32 - 1
        });
        Source(Kind::Column, place)
    }

    /// The float with these bits. It is no part of the code.
    #[inline]
    pub fn scalar(&mut self, bits: u64) -> Source {
        self.scalars.push(bits);
        Source(Kind::Scalar, self.scalars.len() as u32 - 1)
    }

    /// The bits of `source`, if it is the same in every row.
    #[inline]
    pub fn bits(&self, source: Source) -> Option<u64> {
        (source.0 == Kind::Scalar).then(|| self.scalars[source.index()])
    }

    /// The result of `stencil`. Of scalars it is computed at once, and can fail.
    ///
    /// # Panics
    /// The stencil takes another type or more arguments, or one of them is not of this tape.
    #[inline]
    pub fn apply(&mut self, stencil: &'static Stencil, arguments: &[Source]) -> Result<Source> {
        assert!(stencil.ty == self.structure.ty);
        let read = || stencil.reads.iter().map(|&place| arguments[place]);
        assert!(read().all(|source| self.holds(source)));
        if stencil.is_identity {
            return Ok(arguments[stencil.reads[0]]);
        }
        if read().all(|source| source.0 == Kind::Scalar) {
            let bits: SmallVec<[u64; 4]> = read().map(|source| self.scalars[source.index()]).collect();
            return Ok(self.scalar(stencil.at(&bits, self.structure.vectors)?));
        }
        self.structure.arguments.extend(read());
        self.structure.stencils.push(stencil);
        Ok(Source(Kind::Step, self.structure.stencils.len() as u32 - 1))
    }

    /// Makes `source` the next output.
    ///
    /// # Panics
    /// It is not of this tape.
    pub fn output(&mut self, source: Source) {
        assert!(self.holds(source));
        self.structure.outputs.push(source);
    }

    #[inline]
    fn holds(&self, source: Source) -> bool {
        source.index()
            < match source.0 {
                Kind::Column => self.columns.len(),
                Kind::Scalar => self.scalars.len(),
                Kind::Step => self.structure.stencils.len(),
            }
    }
}
