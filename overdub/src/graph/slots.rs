//! Where nodes are kept, and the edges between them.

use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

use super::rule::CallKey;
use super::types::{Caller, Type};
use super::{Node, Operator, Value};

/// The place of a node. A removed node's is used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(u32);

/// No user of a node that isn't fresh is fresh, so invalidation stops at the first such node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Fresh,
    /// Something upstream has changed. It runs if that reaches its inputs.
    Stale,
    /// Its operator has never run.
    New,
}

/// Tells apart the values of one element type.
#[derive(Clone, Copy, PartialEq)]
pub enum Stamp {
    None,
    /// Its bits, so that a scalar that has changed back counts as the same.
    Scalar(u64),
    /// A number that no other array of the graph has had.
    Array(u64),
}

#[derive(Clone, Copy)]
pub struct Input {
    pub id: Id,
    /// Where this edge is among the input's users, so that removing it costs the same for any count of them.
    place: u32,
    /// The input's stamp when the operator last ran.
    pub seen: Stamp,
}

#[derive(Clone, Copy)]
pub struct User {
    pub id: Id,
    /// Where this edge is among the user's inputs.
    place: u32,
}

/// What a demand touches comes first, to share cache lines.
#[repr(C)]
pub struct Slot {
    pub state: State,
    pub is_watched: bool,
    pub is_unnamed: bool,
    pub stamp: Stamp,
    /// Tells it from every other node of every graph. It is zero once the node is removed.
    pub serial: u64,
    pub value: Option<Value>,
    /// An input has none.
    pub operator: Option<Operator>,
    pub inputs: SmallVec<[Input; 2]>,
    pub users: SmallVec<[User; 2]>,
    /// The array before its present one, whose memory the next run writes into.
    pub spare: Option<Value>,
    pub ty: Type,
    pub name: Arc<str>,
    pub call: Option<Box<CallKey>>,
    pub defined_at: Caller,
    /// Greater than that of each input, between edits.
    pub rank: u64,
    /// Scratch for walks. See [`Slots::new_mark`].
    pub mark: u64,
}

#[derive(Default)]
pub struct Slots {
    all: Vec<Slot>,
    free: Vec<Id>,
    last_mark: u64,
}

impl Slot {
    /// An input that has no value yet.
    pub fn new(name: Arc<str>, ty: Type, defined_at: Caller) -> Slot {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        Slot {
            state: State::New,
            is_watched: false,
            is_unnamed: false,
            stamp: Stamp::None,
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            value: None,
            operator: None,
            inputs: SmallVec::new(),
            users: SmallVec::new(),
            spare: None,
            ty,
            name,
            call: None,
            defined_at,
            rank: 0,
            mark: 0,
        }
    }

    pub fn input_ids(&self) -> impl DoubleEndedIterator<Item = Id> {
        self.inputs.iter().map(|input| input.id)
    }

    #[inline]
    pub fn fresh_value(&self) -> &Value {
        self.value.as_ref().expect("a fresh node has a value")
    }
}

impl Slots {
    pub fn insert(&mut self, slot: Slot) -> Id {
        if let Some(id) = self.free.pop() {
            self[id] = slot;
            return id;
        }
        self.all.push(slot);
        Id(u32::try_from(self.all.len() - 1).expect("a graph holds fewer than 2^32 nodes"))
    }

    /// Frees a node that has no edges.
    pub fn remove(&mut self, id: Id) {
        let slot = &mut self[id];
        (slot.serial, slot.value, slot.spare, slot.operator, slot.call) = (0, None, None, None, None);
        self.free.push(id);
    }

    #[inline]
    pub fn node(&self, id: Id) -> Node {
        Node { id, serial: self[id].serial }
    }

    #[inline]
    pub fn find(&self, node: Node) -> Option<Id> {
        self.all.get(node.id.0 as usize).filter(|slot| slot.serial == node.serial).map(|_| node.id)
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        (0..self.all.len() as u32).map(Id).filter(|&id| self[id].serial != 0)
    }

    /// Gives a node these inputs, each with the stamp that it is taken to have seen.
    pub fn set_inputs(&mut self, id: Id, inputs: impl IntoIterator<Item = (Id, Stamp)>) {
        while let Some(Input { id: input, place, .. }) = self[id].inputs.pop() {
            self[input].users.swap_remove(place as usize);
            if let Some(&moved) = self[input].users.get(place as usize) {
                self[moved.id].inputs[moved.place as usize].place = place;
            }
        }
        for (input, seen) in inputs {
            let (user, place) = (User { id, place: self[id].inputs.len() as u32 }, self[input].users.len() as u32);
            self[input].users.push(user);
            self[id].inputs.push(Input { id: input, place, seen });
        }
    }

    /// A mark that no node has, so that a walk needn't clear those of the one before.
    pub fn new_mark(&mut self) -> u64 {
        self.last_mark += 1;
        self.last_mark
    }

    /// `roots` and all that reads them, each before its users. The error is a cycle, each node an input of the next.
    pub fn downstream(&mut self, roots: impl IntoIterator<Item = Id>) -> Result<Vec<Id>, Vec<Id>> {
        let mut order = self.post_order(roots, |slot, place| slot.users.get(place).map(|user| user.id))?;
        order.reverse();
        Ok(order)
    }

    /// `roots` and all that they read, each after its inputs. The inputs of a node that `is_open` refuses are left out.
    pub fn upstream(&mut self, roots: impl IntoIterator<Item = Id>, is_open: impl Fn(&Slot) -> bool) -> Vec<Id> {
        self.post_order(roots, |slot, place| slot.inputs.get(place).filter(|_| is_open(slot)).map(|input| input.id))
            .expect("edits refuse cycles")
    }

    fn post_order(
        &mut self,
        roots: impl IntoIterator<Item = Id>,
        neighbour: impl Fn(&Slot, usize) -> Option<Id>,
    ) -> Result<Vec<Id>, Vec<Id>> {
        let (open, done) = (self.new_mark(), self.new_mark());
        let (mut order, mut path) = (Vec::new(), SmallVec::<[(Id, usize); 8]>::new());
        for root in roots {
            if self[root].mark != done {
                self[root].mark = open;
                path.push((root, 0));
            }
            while let Some((id, place)) = path.last_mut() {
                let (id, next) = (*id, neighbour(&self[*id], *place));
                *place += 1;
                match next {
                    Some(next) if self[next].mark == done => {}
                    Some(next) if self[next].mark == open => {
                        return Err(path.iter().map(|step| step.0).skip_while(|&id| id != next).collect());
                    }
                    Some(next) => {
                        self[next].mark = open;
                        path.push((next, 0));
                    }
                    None => {
                        self[id].mark = done;
                        order.push(id);
                        path.pop();
                    }
                }
            }
        }
        Ok(order)
    }
}

impl Index<Id> for Slots {
    type Output = Slot;

    #[inline]
    fn index(&self, id: Id) -> &Slot {
        &self.all[id.0 as usize]
    }
}

impl IndexMut<Id> for Slots {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut Slot {
        &mut self.all[id.0 as usize]
    }
}
