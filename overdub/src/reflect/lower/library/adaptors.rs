//! The methods that make an iterator from another.

use overdub_ir::{Effects, Expr, Scalar};

use super::super::value::{Tag, Val};
use super::super::{Lowered, Lowerer};
use super::iterators::{Adaptor, Items, adaptor};

pub(super) const ADAPTORS: &str =
    "map filter filter_map take_while copied cloned enumerate take skip step_by zip chain rev into_iter";

impl<'a> Lowerer<'a, '_> {
    /// The count of a counted iterator's items, and their rule from position zero.
    fn rebased(&self, iterator: &Val) -> Lowered<Option<(Expr<'a>, Val)>> {
        let Some(len) = self.known_len(iterator)? else { return Ok(None) };
        let iterator = self.as_counted(iterator.clone())?;
        let (next, items) = (self.part(&iterator, 0)?, iterator.child(2));
        Ok(Some((
            len,
            if self.known(next) == Some(false) { items } else { Tag::Items(Items::From).of([items, next.into()]) },
        )))
    }

    /// Whether making an item runs a closure that might fail or be noticed. Such an item can't be passed over.
    fn has_effects(&mut self, items: &Val) -> Lowered<bool> {
        for inner in items.children().iter().filter(|child| matches!(child.tag(), Some(Tag::Items(_)))) {
            if self.has_effects(inner)? {
                return Ok(true);
            }
        }
        if items.tag() != Some(&Tag::Items(Items::Mapped)) {
            return Ok(false);
        }
        // The closure is tried out in regions that nothing uses.
        let (before, path, mut is_noticed) = (self.state.clone(), self.path, true);
        let position = self.ir.begin_region([Scalar::INDEX.into()])[0];
        let tried = self.closing_guards(|lowerer| {
            lowerer.scoped(|lowerer| {
                let item = lowerer
                    .owning_temporaries(|lowerer| lowerer.item_at(&items.child(0), lowerer.ir.value(position)))?;
                let state = lowerer.state.clone();
                lowerer.ir.begin_region([]);
                let applied = lowerer.closing_guards(|lowerer| lowerer.apply(&items.child(1), [item]).map(drop));
                let effects = lowerer.ir.effects(lowerer.ir.end_region([]));
                is_noticed = !Effects::READ.contains(effects) || lowerer.state != state;
                applied.map(drop)
            })
        });
        self.ir.end_region([]);
        (self.state, self.path) = (before, path);
        tried.map(|_| is_noticed)
    }

    /// The count of items, if nothing would notice that they aren't made.
    pub(super) fn len_without_effects(&mut self, iterator: &Val) -> Lowered<Option<Expr<'a>>> {
        let Some((len, items)) = self.rebased(iterator)? else { return Ok(None) };
        self.assert_countable(len);
        Ok((!self.has_effects(&items)?).then_some(len))
    }

    pub(super) fn adapt(&mut self, name: &str, iterator: Val, arguments: &[Val]) -> Lowered {
        let argument = arguments.first().cloned().unwrap_or_default();
        if name == "step_by" {
            self.assert(self.leaf(&argument)?.ne(0), "assertion failed: step != 0");
        }
        if let Some((len, items)) = self.rebased(&iterator)?
            && let Some(adapted) = self.adapt_counted(name, len, items, &argument)?
        {
            return Ok(adapted);
        }
        let (zero, no) = (Val::from(self.count(0)), Val::from(self.truth(false)));
        let (kind, state) = match name {
            "into_iter" => return Ok(iterator),
            "rev" => return self.reversed(&iterator),
            "map" => (Adaptor::Map, vec![argument]),
            "filter" => (Adaptor::Filter, vec![argument]),
            "filter_map" => (Adaptor::FilterMap, vec![argument]),
            "take_while" => (Adaptor::TakeWhile, vec![argument, no]),
            "enumerate" => (Adaptor::Enumerate, vec![zero]),
            "take" => (Adaptor::Take, vec![argument]),
            "skip" => (Adaptor::Skip, vec![argument]),
            "step_by" => {
                (Adaptor::StepBy, vec![zero, self.leaf(&argument).map(|step| self.wrapping(|| step - 1))?.into()])
            }
            "zip" => (Adaptor::Zip, vec![argument]),
            "chain" => (Adaptor::Chain, vec![argument, no]),
            _ => (Adaptor::Copied, Vec::new()),
        };
        Ok(Tag::Iterator(kind).of([iterator].into_iter().chain(state)))
    }

    fn adapt_counted(&mut self, name: &str, len: Expr<'a>, items: Val, argument: &Val) -> Lowered<Option<Val>> {
        let wrap = |kind, more: Option<Val>| Tag::Items(kind).of([items.clone()].into_iter().chain(more));
        if matches!(name, "skip" | "step_by" | "take") && self.has_effects(&items)? {
            return Ok(None);
        }
        if matches!(name, "rev" | "skip" | "step_by")
            && items.has(&|rule| rule.tag() == Some(&Tag::Items(Items::Integers)))
        {
            self.assert_countable(len);
        }
        let (len, items) = match name {
            "map" => (len, wrap(Items::Mapped, Some(argument.clone()))),
            "copied" | "cloned" => (len, wrap(Items::Copied, None)),
            "enumerate" => (len, wrap(Items::Numbered, None)),
            "rev" => {
                // From the back, `zip` first makes and discards the longer side's extra items.
                let is_zipped = |rule: &Val| rule.tag() == Some(&Tag::Items(Items::Paired));
                if items.has(&is_zipped) && self.has_effects(&items)? {
                    return Ok(None);
                }
                (len, wrap(Items::Backwards, Some(self.wrapping(|| len - 1).into())))
            }
            "take" => (len.min(self.leaf(argument)?), items),
            "skip" => {
                let skipped = len.min(self.leaf(argument)?);
                (self.wrapping(|| len - skipped), wrap(Items::From, Some(skipped.into())))
            }
            "step_by" => {
                let step = self.leaf(argument)?;
                (
                    self.wrapping(|| len / step + (len % step).ne(0).cast(Scalar::INDEX)),
                    wrap(Items::Every, Some(step.into())),
                )
            }
            "zip" => match self.rebased(argument)? {
                Some((other_len, other)) => (len.min(other_len), wrap(Items::Paired, Some(other))),
                None => return Ok(None),
            },
            _ => return Ok(None),
        };
        Ok(Some(self.counted(len, items)))
    }

    /// The count of all 2^64 integers doesn't fit, which matters once positions are skipped.
    fn assert_countable(&self, len: Expr<'a>) {
        if let Some(overdub_ir::Op::Select(_, count, _)) = self.ir.definition(len.id())
            && let Some(overdub_ir::Op::Max(count, _)) = self.ir.definition(count)
        {
            let is_empty = len.eq(0);
            self.assert(
                is_empty | self.ir.value(count).ne(0),
                "compiled code can't skip through a range of all 2^64 integers",
            );
        }
    }

    fn reversed(&mut self, iterator: &Val) -> Lowered {
        match (adaptor(iterator), self.rebased(&iterator.child(0))?) {
            // From the back, the skipped items are never made.
            (Some(Adaptor::Skip), Some((len, items))) => {
                let skipped = len.min(self.part(iterator, 1)?);
                let rest = Tag::Items(Items::From).of([items, skipped.into()]);
                return self.adapt("rev", self.counted(self.wrapping(|| len - skipped), rest), &[]);
            }
            (Some(Adaptor::Chain), _) if iterator.child(2) == self.truth(false).into() => {
                let [first, second] = [1, 0].map(|part| self.adapt("rev", iterator.child(part), &[]));
                return self.adapt("chain", first?, &[second?]);
            }
            _ => {}
        }
        if let Some(Adaptor::Map | Adaptor::Copied | Adaptor::Filter | Adaptor::FilterMap) = adaptor(iterator) {
            return self.adapt("rev", iterator.child(0), &[]).map(|inner| iterator.with_child(0, inner));
        }
        Err(self.refuse("`rev` after this chain", "reverse earlier in the chain, before any closure that might fail"))
    }
}
