//! The array behind an expression. It knows neither names nor the float type.
//!
//! Entries are in postfix order, and each says how many it spans, which finds its children. A *link* stands for the entry
//! that it points at. One link back to an earlier node shares that node, and one written over a node replaces it.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU32, Ordering};

use overdub_ir::{Error, ErrorKind, Literal, Result};
use smallvec::{SmallVec, smallvec};

use super::{MAX_SIZE, NodeId, Operator};

/// A place in the array.
pub type Place = u32;
pub type Places = SmallVec<[Place; 4]>;

const CONSTANT: u16 = u16::MAX;
const VARIABLE: u16 = u16::MAX - 1;
const LINK: u16 = u16::MAX - 2;

/// The most entries, dead ones included, before an edit asks for compacting.
const MAX_ENTRIES: usize = 1 << 28;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Entry {
    /// The bits of a constant, the number of a variable, or the target of a link.
    pub payload: u64,
    /// The entries that its subtree took when it was appended, itself included.
    span: u32,
    /// One of the three above, or an operator's code.
    kind: u16,
    arity: u16,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Item {
    Constant(u64),
    Variable(u32),
    Operator(Operator),
    Link(Place),
}

impl Entry {
    fn leaf(kind: u16, payload: u64) -> Entry {
        Entry { payload, span: 1, kind, arity: 0 }
    }

    pub fn constant(value: Literal) -> Entry {
        let is_nan = value.as_float().is_some_and(f64::is_nan);
        Entry::leaf(CONSTANT, if is_nan { Literal::from_float(value.ty(), f64::NAN) } else { value }.bits())
    }

    pub fn variable(feature: u32) -> Entry {
        Entry::leaf(VARIABLE, feature.into())
    }

    pub fn link(target: Place) -> Entry {
        Entry::leaf(LINK, target.into())
    }

    pub fn operator(operator: Operator) -> Entry {
        Entry { payload: 0, span: 1, kind: operator.code(), arity: operator.arity() as u16 }
    }

    #[inline]
    pub fn item(self) -> Item {
        match self.kind {
            CONSTANT => Item::Constant(self.payload),
            VARIABLE => Item::Variable(self.payload as u32),
            LINK => Item::Link(self.payload as Place),
            code => Item::Operator(Operator::from_code(code)),
        }
    }

    #[inline]
    pub fn arity(self) -> usize {
        self.arity.into()
    }

    /// The entry without what depends on its children.
    pub fn alone(self) -> Entry {
        Entry { span: 1, ..self }
    }
}

/// While it is being built, only its entries count. [`extract`](Self::extract) then gives a whole one.
pub struct Tree {
    entries: Vec<Entry>,
    root: Place,
    size: u32,
    is_compact: bool,
    /// Shared with its copies, in which places mean the same, and with no other tree.
    lineage: u32,
}

impl Default for Tree {
    fn default() -> Tree {
        static LINEAGES: AtomicU32 = AtomicU32::new(0);
        let lineage = LINEAGES.fetch_add(1, Ordering::Relaxed);
        Tree { entries: Vec::new(), root: 0, size: 0, is_compact: false, lineage }
    }
}

impl Clone for Tree {
    #[inline]
    fn clone(&self) -> Tree {
        Tree { entries: self.entries.clone(), ..*self }
    }

    #[inline]
    fn clone_from(&mut self, source: &Tree) {
        self.entries.clear();
        self.entries.extend_from_slice(&source.entries);
        (self.root, self.size, self.is_compact) = (source.root, source.size, source.is_compact);
        self.lineage = source.lineage;
    }
}

pub fn too_large() -> Error {
    Error::new(ErrorKind::Unsupported, format!("an expression can have at most {MAX_SIZE} nodes"))
}

impl Tree {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    #[inline]
    pub fn entry(&self, place: Place) -> Entry {
        self.entries[place as usize]
    }

    pub fn root(&self) -> Place {
        self.resolve(self.root)
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size as usize
    }

    pub fn is_compact(&self) -> bool {
        self.is_compact
    }

    /// Whether each entry is a node.
    fn is_plain(&self) -> bool {
        self.is_compact && self.size() == self.entries.len()
    }

    #[inline]
    pub fn resolve(&self, mut place: Place) -> Place {
        while self.entry(place).kind == LINK {
            place = self.entry(place).payload as Place;
        }
        place
    }

    #[inline]
    pub fn id(&self, place: Place) -> NodeId {
        NodeId { lineage: self.lineage, place }
    }

    /// The node that `id` stands for.
    pub fn find(&self, NodeId { lineage, place }: NodeId) -> Result<Place> {
        match lineage == self.lineage && (place as usize) < self.entries.len() {
            true => Ok(self.resolve(place)),
            false => Err(Error::new(ErrorKind::NotFound, "this id is of another expression, or from before `compact`")
                .with_help("an id is good for its own expression and for copies of it, until they are compacted")),
        }
    }

    /// [`find`](Self::find), for a node that is still below the root.
    pub fn find_attached(&self, id: NodeId) -> Result<Place> {
        let place = self.find(id)?;
        match self.is_compact || self.reaches(self.root(), place) {
            true => Ok(place),
            false => Err(Error::new(ErrorKind::NotFound, "this node was cut off by an earlier edit")),
        }
    }

    pub fn reaches(&self, from: Place, to: Place) -> bool {
        self.walk(from).any(|place| place == to)
    }

    /// The nodes that are the operands of `place`, from right to left.
    #[inline]
    pub fn children_reversed(&self, place: Place) -> impl Iterator<Item = Place> + '_ {
        let mut end = place;
        (0..self.entry(place).arity).map(move |_| {
            let child = end - 1;
            end -= self.entry(child).span;
            self.resolve(child)
        })
    }

    pub fn children(&self, place: Place) -> Places {
        let mut children: Places = self.children_reversed(place).collect();
        children.reverse();
        children
    }

    /// The nodes from `start` down, each before its children. Only a variable may come more than once.
    pub fn walk(&self, start: Place) -> impl Iterator<Item = Place> + '_ {
        let mut pending: SmallVec<[Place; 32]> = smallvec![start];
        let mut seen: SmallVec<[u64; 4]> =
            smallvec![0; if self.is_plain() { 0 } else { self.entries.len().div_ceil(64) }];
        std::iter::from_fn(move || {
            loop {
                let place = pending.pop()?;
                if let Some(word) = seen.get_mut(place as usize / 64).filter(|_| self.entry(place).kind != VARIABLE) {
                    if *word >> (place % 64) & 1 == 1 {
                        continue;
                    }
                    *word |= 1 << (place % 64);
                }
                pending.extend(self.children_reversed(place));
                return Some(place);
            }
        })
    }

    /// A different node for each `number` below the size.
    pub fn pick(&self, number: usize) -> Place {
        if self.is_plain() {
            number as Place
        } else {
            self.walk(self.root()).nth(number).expect("it is below the size")
        }
    }

    /// Leaves are in the same order whether parents come before their children or after.
    pub fn constants(&self) -> SmallVec<[Place; 32]> {
        let is_constant = |&place: &Place| self.entry(place).kind == CONSTANT;
        match self.is_compact {
            true => (0..self.entries.len() as Place).filter(is_constant).collect(),
            false => self.walk(self.root()).filter(is_constant).collect(),
        }
    }

    /// The count of constants in a compact tree.
    pub fn constant_count(&self) -> usize {
        self.entries.iter().filter(|entry| entry.kind == CONSTANT).count()
    }

    /// The depth of a compact tree.
    pub fn depth(&self) -> usize {
        let mut depths = SmallVec::<[u32; 64]>::with_capacity(self.entries.len());
        for place in 0..self.entries.len() as Place {
            let deepest = self.children_reversed(place).map(|child| depths[child as usize]).max();
            depths.push(1 + deepest.unwrap_or(0));
        }
        depths[self.root as usize] as usize
    }

    /// Appends `entry`, whose children are the subtrees at the end of the array.
    pub fn push(&mut self, entry: Entry) -> Place {
        let place = self.entries.len() as Place;
        let start = (0..entry.arity).fold(place, |end, _| end - self.entry(end - 1).span);
        self.entries.push(Entry { span: place - start + 1, ..entry });
        place
    }

    /// Appends a use of the node at `place`. A variable is not shared.
    pub fn push_use(&mut self, place: Place) -> Place {
        let place = self.resolve(place);
        self.push(if self.entry(place).kind == VARIABLE { self.entry(place) } else { Entry::link(place) })
    }

    /// Appends `entry`, with as many `children` as it takes.
    pub fn push_over(&mut self, entry: Entry, children: &[Place]) -> Place {
        children.iter().for_each(|&child| _ = self.push_use(child));
        self.push(entry)
    }

    /// Appends the part of `source` below `start` in compact form, and returns the count of its nodes.
    pub fn push_copy(&mut self, source: &Tree, start: Place) -> usize {
        let first = self.entries.len();
        if source.is_plain() {
            let end = start as usize + 1;
            self.entries.extend_from_slice(&source.entries[end - source.entry(start).span as usize..end]);
            return self.entries.len() - first;
        }
        let mut copies: SmallVec<[Option<Place>; 64]> = smallvec![None; source.entries.len()];
        let (mut pending, mut size): (SmallVec<[_; 32]>, _) = (smallvec![(start, false)], 0);
        while let Some((place, has_its_children)) = pending.pop() {
            let entry = source.entry(place);
            match copies[place as usize] {
                Some(copy) if entry.kind != VARIABLE => _ = self.push(Entry::link(copy)),
                _ if has_its_children || entry.arity == 0 => {
                    copies[place as usize] = Some(self.push(entry));
                    size += 1;
                }
                _ => {
                    pending.push((place, true));
                    pending.extend(source.children_reversed(place).map(|child| (child, false)));
                }
            }
        }
        size
    }

    /// The compact tree of the part below `start`.
    pub fn extract(&self, start: Place) -> Result<Tree> {
        let mut tree = Tree { entries: Vec::with_capacity(self.entry(start).span as usize), ..Tree::default() };
        let size = tree.push_copy(self, self.resolve(start)) as u32;
        if tree.entries.len() > MAX_SIZE {
            return Err(too_large());
        }
        Ok(Tree { root: tree.entries.len() as Place - 1, size, is_compact: true, ..tree })
    }

    #[inline]
    pub fn compacted(&self) -> Cow<'_, Tree> {
        match self.is_compact {
            true => Cow::Borrowed(self),
            false => Cow::Owned(self.extract(self.root()).expect("each edit checks the size")),
        }
    }

    /// Writes over the entry at `place`, which keeps its span. The size and compactness are the caller's business.
    pub fn overwrite(&mut self, place: Place, entry: Entry) {
        let own = &mut self.entries[place as usize];
        *own = Entry { span: own.span, ..entry };
    }

    /// Says that entries were overwritten with links.
    pub fn loosen(&mut self) {
        self.is_compact = false;
    }

    /// Makes the node at `place` a leaf, or another operator on the same children.
    pub fn set(&mut self, place: Place, entry: Entry) -> Result<()> {
        // A shared node would be several nodes as a variable, and the other way round.
        let old = self.entry(place);
        if old.arity == entry.arity && (self.is_plain() || (old.kind == VARIABLE) == (entry.kind == VARIABLE)) {
            self.overwrite(place, entry);
            return Ok(());
        }
        self.edit(place, |_| entry)
    }

    /// Writes over `place` with what `append` returns. If the tree gets too large, all of that is undone.
    pub fn edit(&mut self, place: Place, append: impl FnOnce(&mut Tree) -> Entry) -> Result<()> {
        let (len, old, was_compact) = (self.entries.len(), self.entry(place), self.is_compact);
        if len > MAX_ENTRIES {
            return Err(Error::new(ErrorKind::Unsupported, "edits have filled the array").with_help("call `compact`"));
        }
        self.is_compact = false;
        let entry = append(self);
        self.overwrite(place, entry);
        let count = |(nodes, uses), place| (nodes + 1, uses + self.entry(place).arity());
        let (size, uses) = self.walk(self.root()).fold((0, 1), count);
        if uses > MAX_SIZE {
            self.entries.truncate(len);
            (self.entries[place as usize], self.is_compact) = (old, was_compact);
            return Err(too_large());
        }
        self.size = size;
        Ok(())
    }

    /// Gives new numbers to the variables from `first` on.
    pub fn renumber(&mut self, first: usize, numbers: &[u32]) {
        let variables = self.entries[first..].iter_mut().filter(|entry| entry.kind == VARIABLE);
        variables.for_each(|entry| entry.payload = numbers[entry.payload as usize].into());
    }
}
