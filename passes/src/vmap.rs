use overdub_ir::{Access, Error, ErrorKind, Module, Op, Pass, Result, Type, Value};

use crate::Param;
use crate::values::{copy, each, require, zeros};

/// Makes a function of one item into a loop over a batch.
///
/// The count of items becomes the last parameter, a `u64`. A chosen scalar or tuple becomes a shared view with one for
/// each item. A chosen view or buffer becomes a view that has those of all items, one after another and equally long.
/// Every item gets the other parameters as they are. Each result becomes a buffer, which is laid out in the same way.
#[derive(Clone, Debug)]
pub struct Vmap {
    params: Vec<Param>,
}

impl Vmap {
    /// The pass that maps over these parameters, each chosen by its place or its name.
    pub fn new(params: impl IntoIterator<Item: Into<Param>>) -> Vmap {
        Vmap { params: params.into_iter().map(Into::into).collect() }
    }
}

impl Pass for Vmap {
    fn name(&self) -> &str {
        "vmap"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let (entry, signature) = (module.entry(), module.entry().signature());
        let chosen = Param::all_places(&self.params, entry)?;
        let refuse = |ty: &Type| {
            Error::new(ErrorKind::Unsupported, format!("`{}` can't be mapped over values of type {ty}", entry.name()))
                .with_help("the items and results of a batch are made of scalars, or are slices of such values")
        };
        let element = |ty: &Type| {
            Some(ty.element().unwrap_or(ty).clone())
                .filter(|element| element.is_plain() && element.size() > 0)
                .ok_or_else(|| refuse(ty))
        };
        let mut params = signature.params.clone();
        for &place in &chosen {
            if !matches!(params[place], Type::View(..)) {
                params[place] = Type::view(element(&params[place])?, Access::Shared);
            }
        }
        let stacked = signature.results.iter().map(element).collect::<Result<Vec<_>>>()?;

        Ok(module.wrap(params.into_iter().chain([Type::INDEX]), |ir, inner| {
            let mut arguments = ir.params();
            let count = ir.value(arguments.pop().expect("the count was added"));
            let widths = chosen.iter().map(|&place| {
                let len = ir.param(place).length();
                let width = if signature.params[place].is_plain() { len.like(1) } else { len / count.max(1) };
                require((width * count).eq(len), "the arguments that are mapped over have different counts of items");
                width
            });
            let widths: Vec<_> = widths.collect();
            let outputs = signature.results.iter().zip(&stacked).map(|(ty, element)| {
                let buffer = zeros(element, if ty.is_plain() { count } else { count.like(0) });
                (buffer, buffer.view())
            });
            let outputs: Vec<_> = outputs.collect();

            each(count, |item| {
                for (&place, &width) in chosen.iter().zip(&widths) {
                    let (all, ty) = (ir.param(place), &signature.params[place]);
                    let row = || all.subview(item * width, item * width + width).id();
                    arguments[place] = match ty {
                        Type::View(..) => row(),
                        Type::Buffer(_) => copy(ir, row()).id(),
                        _ => all.load(item).id(),
                    };
                }
                for (result, &(buffer, view)) in ir.call(inner, arguments).into_iter().zip(&outputs) {
                    if ir.ty(result).is_plain() {
                        view.store(item, result);
                        continue;
                    }
                    let row = crate::values::elements(ir, result);
                    let fits = buffer.view().length().eq(item * row.length());
                    require(fits, "the results of the items of a batch have different lengths");
                    each(row.length(), |index| drop(ir.push(Op::Push(buffer.id(), row.load(index).id()))));
                    if let Type::Buffer(_) = ir.ty(result) {
                        ir.push(Op::Drop(result));
                    }
                }
            });
            outputs.iter().map(|output| output.0.id()).collect::<Vec<Value>>()
        }))
    }
}
