//! A whole module: its signature, its shardings, and the header that tells the runner about those.

use std::fmt;

use overdub_arrays::block::{ArrayType, Block};
use overdub_arrays::{Graph, Shape};
use overdub_ir::{Array, Error, ErrorKind, Location, Module, Result};

use crate::text::{Hlo, Tensor, list, type_text};
use crate::{block, code};

/// An argument or a result.
#[derive(Clone)]
pub struct Layout {
    pub ty: ArrayType,
    /// The axis that is divided among the devices.
    pub split: Option<usize>,
    name: String,
}

#[derive(Clone)]
pub struct Exported {
    pub arguments: Vec<Layout>,
    /// Without the number of the failed check, which comes last if there are checks.
    pub results: Vec<Layout>,
    pub devices: usize,
    pub checks: Vec<String>,
    failure: Option<Layout>,
    body: String,
}

impl Exported {
    fn new(hlo: &Hlo, arguments: &[Tensor<'_>], results: &[Tensor<'_>]) -> Exported {
        let layout = |tensor: &Tensor<'_>| Layout { ty: tensor.array_type(), split: None, name: tensor.name() };
        let checks = hlo.checks.take();
        let failure = (!checks.is_empty()).then(|| layout(&hlo.failure()));
        let [arguments, results] = [arguments, results].map(|tensors| tensors.iter().map(layout).collect());
        Exported { arguments, results, devices: 1, checks, failure, body: hlo.take_text() }
    }

    /// The last inputs of `block` are the `constants`. `caller` is the place of errors that have no other.
    pub fn of_block(block: &Block, constants: &[Array], caller: Location) -> Result<Exported> {
        let (hlo, mut types) = (Hlo::default(), block.types(&block.inputs));
        hlo.location.replace(Some(caller));
        let of_constants = types.split_off(types.len() - constants.len());
        let arguments: Vec<_> = types.into_iter().map(|ty| hlo.declare(ty)).collect();
        let constant = |(array, own): (&Array, ArrayType)| {
            let elements: Vec<_> = (0..own.count()).filter_map(|place| array.as_slice().get(place)).collect();
            hlo.data(own.ty, &elements).reshape(&own.shape)
        };
        let inputs: Vec<_> =
            arguments.iter().copied().chain(constants.iter().zip(of_constants).map(constant)).collect();
        Ok(Exported::new(&hlo, &arguments, &block::emit(&hlo, block, &inputs)?))
    }

    /// There is a shape for each view or buffer that the entry takes, or else for each of its scalars, which maps it.
    pub fn of_module(module: &Module, shapes: &[Shape], caller: Location) -> Result<Exported> {
        let (hlo, entry) = (Hlo::default(), module.entry());
        shapes.iter().try_for_each(|shape| Graph::default().check_size(shape)).map_err(|error| error.at(&caller))?;
        hlo.location.replace(Some(caller.clone()));
        let params = &entry.signature().params;
        let scalars: Option<Vec<_>> = params.iter().map(|param| param.as_scalar()).collect();
        let arrays = params.iter().filter(|param| param.element().is_some()).count();
        let (arguments, results) = match scalars {
            Some(scalars) if !shapes.is_empty() && shapes == vec![shapes[0].clone(); scalars.len()] => {
                let arguments: Vec<_> =
                    scalars.into_iter().map(|ty| hlo.declare(ArrayType::new(ty, &shapes[0]))).collect();
                let results = code::map(&hlo, module, &arguments, &shapes[0])?;
                (arguments, results)
            }
            _ if shapes.len() == arrays => code::entry(&hlo, module, shapes)?,
            _ => {
                let message =
                    format!("`{}` takes {arrays} slices, but {} shapes are given", entry.name(), shapes.len());
                let help = "give one for each slice; to map a function of scalars, give the same for each of those";
                return Err(Error::new(ErrorKind::Mismatch, message).at(&caller).with_help(help));
            }
        };
        Ok(Exported::new(&hlo, &arguments, &results))
    }

    fn declared(&self, Layout { ty, split, .. }: &Layout) -> String {
        if self.devices == 1 {
            return type_text(ty);
        }
        let axes = (0..ty.shape.len()).map(|axis| if Some(axis) == *split { "{\"devices\"}" } else { "{}" });
        format!("{} {{sdy.sharding = #sdy.sharding<@mesh, [{}]>}}", type_text(ty), list(axes))
    }
}

impl fmt::Display for Exported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let devices = self.devices;
        writeln!(f, "// overdub-stablehlo 1\n// devices {devices}")?;
        for (role, layouts) in [("argument", &self.arguments), ("result", &self.results)] {
            for Layout { ty, split, .. } in layouts {
                writeln!(f, "// {role} {ty}{}", split.map_or(String::new(), |axis| format!(" split {axis}")))?;
            }
        }
        self.checks.iter().try_for_each(|check| writeln!(f, "// check {}", check.replace(char::is_control, " ")))?;
        writeln!(
            f,
            "module @overdub attributes {{mhlo.num_partitions = {devices} : i32, mhlo.num_replicas = 1 : i32}} {{"
        )?;
        if devices > 1 {
            writeln!(f, "  sdy.mesh @mesh = <[\"devices\"={devices}]>")?;
        }
        let results = || self.results.iter().chain(&self.failure);
        let params = list(self.arguments.iter().map(|own| format!("{}: {}", own.name, self.declared(own))));
        writeln!(f, "  func.func public @main({params}) -> ({}) {{", list(results().map(|own| self.declared(own))))?;
        let (names, types) = (list(results().map(|own| &own.name)), list(results().map(|own| type_text(&own.ty))));
        writeln!(f, "{}    \"func.return\"({names}) : ({types}) -> ()\n  }}\n}}", self.body)
    }
}
