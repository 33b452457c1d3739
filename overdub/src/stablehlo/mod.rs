//! Exports to StableHLO, for XLA to run on several devices or machines. `docs/xla.md` is the guide.
//!
//! ```
//! use overdub::prelude::*;
//! use overdub::stablehlo::Sharding;
//!
//! #[overdub]
//! fn damp(x: &[f64], y: &mut [f64]) {
//!     for i in 0..x.len() {
//!         y[i] = (-x[i]).exp() * x[i].sin();
//!     }
//! }
//!
//! let export = reflect(damp)?.stablehlo([[1024], [1024]])?.shard(&Sharding::over(4).argument(0, 0))?;
//! assert!(export.to_string().contains("stablehlo.exponential"));
//! # Ok::<(), overdub::Error>(())
//! ```

mod npy;

use std::fmt;
use std::path::Path;

use overdub_ir::{self as ir, Error, ErrorKind, Literal, Location, Primitive, Result};
use overdub_stablehlo::{Exported, Layout};

use crate::trace::{InMemory, Trace, Tree, trace};
use crate::{Array, Lazy, Program, Signature};

/// The Python program that runs what [`Export::save`] writes. It needs jax.
pub const RUNNER: &str = include_str!("run_xla.py");

/// A StableHLO module with one function, `main`. `Display` gives its text.
///
/// If the program [can fail](Self::checks), its last result is an `i32`. Unless that is zero, the others mean nothing.
#[derive(Clone)]
pub struct Export {
    module: Exported,
    /// The arguments of a lazy expression.
    data: Vec<ir::Array>,
}

/// How arrays are divided among devices. Each device has all of an array that is not listed.
#[derive(Clone, Debug)]
pub struct Sharding {
    devices: usize,
    /// The place and the axis of each that is divided.
    arguments: Vec<(usize, usize)>,
    results: Vec<(usize, usize)>,
}

impl Sharding {
    /// For this many devices, in all processes together.
    pub fn over(devices: usize) -> Sharding {
        Sharding { devices, arguments: Vec::new(), results: Vec::new() }
    }

    /// Divides an axis of the argument at `place`. Arrays count in the order in which their tree is written.
    #[must_use]
    pub fn argument(mut self, place: usize, axis: usize) -> Sharding {
        self.arguments.push((place, axis));
        self
    }

    /// Divides an axis of the result at `place`.
    #[must_use]
    pub fn result(mut self, place: usize, axis: usize) -> Sharding {
        self.results.push((place, axis));
        self
    }
}

#[track_caller]
fn caller() -> Location {
    std::panic::Location::caller().into()
}

impl<S: Signature> Program<S> {
    /// The program as StableHLO, given the shape of each slice that it takes. Its results are followed by the last contents
    /// of each mutable slice.
    ///
    /// A function of scalars is mapped over arrays if it is given one shape for each parameter.
    ///
    /// # Errors
    /// It calls the host, is recursive, or has a buffer whose length has no bound that follows from the shapes.
    #[track_caller]
    pub fn stablehlo(&self, shapes: impl IntoIterator<Item: AsRef<[usize]>>) -> Result<Export> {
        let shapes: Vec<_> = shapes.into_iter().map(|shape| shape.as_ref().into()).collect();
        Ok(Export { module: Exported::of_module(self.module(), &shapes, caller())?, data: Vec::new() })
    }
}

impl<X, Y> Trace<X, Y> {
    /// The trace as StableHLO. Its arguments and results are the arrays of its trees, in order.
    ///
    /// # Errors
    /// A function that it broadcasts calls the host, or a [`while_loop`](crate::trace::while_loop) is differentiated in reverse.
    #[track_caller]
    pub fn stablehlo(&self) -> Result<Export> {
        Ok(Export { module: Exported::of_block(&self.block, &self.constants, caller())?, data: Vec::new() })
    }
}

impl<T: Primitive> Lazy<'_, T> {
    /// The expression as StableHLO. The arrays that it reads are its arguments, from left to right, and the export keeps a
    /// copy of them for [`Export::save`].
    #[track_caller]
    pub fn stablehlo(&self) -> Result<Export> {
        let traced = trace((), |()| self)?;
        Ok(Export { module: Exported::of_block(&traced.block, &[], caller())?, data: traced.constants })
    }
}

fn divide(layouts: &mut [Layout], role: &str, axes: &[(usize, usize)], devices: usize) -> Result<(), String> {
    layouts.iter_mut().for_each(|layout| layout.split = None);
    let count = layouts.len();
    for &(place, axis) in axes {
        let Layout { ty, split, .. } =
            layouts.get_mut(place).ok_or(format!("there is no {role} {place}, among {count}"))?;
        let len = ty.shape.get(axis).ok_or(format!("{role} {place} is a {ty}, which has no axis {axis}"))?;
        if !len.is_multiple_of(devices) {
            return Err(format!(
                "axis {axis} of {role} {place} has length {len}, which {devices} devices can't share evenly"
            ));
        }
        if split.replace(axis).is_some() {
            return Err(format!("{role} {place} is divided twice"));
        }
    }
    Ok(())
}

fn io_error(path: &Path, cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Io, format!("{}: {cause}", path.display()))
}

impl Export {
    /// The same program for several devices. XLA divides the work, and adds the communication.
    ///
    /// # Errors
    /// An array or an axis doesn't exist, or its length is no multiple of the count of devices.
    #[track_caller]
    pub fn shard(&self, sharding: &Sharding) -> Result<Export> {
        let (mut export, devices, caller) = (self.clone(), sharding.devices, caller());
        let Exported { arguments, results, .. } = &mut export.module;
        let outcome = match i32::try_from(devices) {
            Ok(1..) => divide(arguments, "argument", &sharding.arguments, devices)
                .and_then(|()| divide(results, "result", &sharding.results, devices)),
            _ => Err(format!("{devices} is no count of devices")),
        };
        export.module.devices = devices;
        outcome.map(|()| export).map_err(|message| Error::new(ErrorKind::Mismatch, message).at(&caller))
    }

    /// The message and the place of each way in which it can fail. A last result of `n` stands for `checks()[n - 1]`.
    pub fn checks(&self) -> &[String] {
        &self.module.checks
    }

    /// Writes a job for the [`RUNNER`] into `folder`: `program.mlir`, and `argument0.npy` and so on. It removes the results
    /// of an earlier job there. A lazy expression has its arguments already, so `()` will do for it.
    ///
    /// # Errors
    /// The arguments are not those that the program takes, or a file can't be written.
    #[track_caller]
    pub fn save(&self, folder: impl AsRef<Path>, arguments: impl Tree) -> Result<()> {
        let (folder, arguments) = (folder.as_ref(), InMemory::of(&arguments)?);
        let (given, wanted) = (&arguments.structure.types, self.module.arguments.iter().map(|own| &own.ty));
        let has_own = given.is_empty() && self.data.len() == wanted.len();
        if !has_own && !wanted.clone().eq(given) {
            let wanted = wanted.map(ToString::to_string).collect::<Vec<_>>().join(", ");
            let message = format!("the arguments are {}, but the program takes ({wanted})", arguments.structure);
            return Err(Error::new(ErrorKind::Mismatch, message).at(&caller()));
        }
        std::fs::create_dir_all(folder).map_err(|cause| io_error(folder, cause))?;
        for path in (0..).map(|place| folder.join(format!("result{place}.npy"))).take_while(|path| path.exists()) {
            std::fs::remove_file(&path).map_err(|cause| io_error(&path, cause))?;
        }
        let write = |name: &str, bytes: Vec<u8>| {
            std::fs::write(folder.join(name), bytes).map_err(|cause| io_error(&folder.join(name), cause))
        };
        for (place, ty) in wanted.enumerate() {
            let elements: Vec<Literal> = match has_own {
                true => (0..ty.count()).filter_map(|index| self.data[place].as_slice().get(index)).collect(),
                false => arguments.elements(place).collect(),
            };
            write(&format!("argument{place}.npy"), npy::encode(ty, &elements))?;
        }
        write("program.mlir", self.to_string().into())
    }
}

/// The result at `place` that the [`RUNNER`] has written into `folder`.
///
/// # Errors
/// The file is missing, as after a failed check, or it doesn't hold an array of `T`.
pub fn read_result<T: Primitive>(folder: impl AsRef<Path>, place: usize) -> Result<Array<T>> {
    let path = folder.as_ref().join(format!("result{place}.npy"));
    npy::decode(&std::fs::read(&path).map_err(|cause| io_error(&path, cause))?).map_err(|cause| io_error(&path, cause))
}

impl fmt::Display for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.module.fmt(f)
    }
}

impl fmt::Debug for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Export({} arguments, {} results)", self.module.arguments.len(), self.module.results.len())
    }
}
