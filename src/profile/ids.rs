//! A type of id for each of a profile's tables, so that an id can't be used in the wrong one.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Index, IndexMut};

/// A position in a [`Table`].
pub trait Id: Copy {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl Id for $name {
            fn new(index: usize) -> Self {
                Self(index as u32)
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids!(EventId, FileId, FunctionId, LabelSetId, LocationId, ModuleId, RunId, StackId, ThreadId);

impl FileId {
    pub const UNKNOWN: Self = Self(0);
}

impl LabelSetId {
    pub const EMPTY: Self = Self(0);
}

impl StackId {
    /// The empty stack that every whole stack starts from.
    pub const WHOLE: Self = Self(0);
    /// The empty stack that a stack starts from if its outer frames are missing.
    pub const CUT: Self = Self(1);
    pub const ROOTS: usize = 2;

    pub fn is_root(self) -> bool {
        self.index() < Self::ROOTS
    }
}

/// A vector that is indexed by one type of id.
#[derive(Clone, Debug, PartialEq)]
pub struct Table<I, T>(Vec<T>, PhantomData<I>);

impl<I: Id, T> Table<I, T> {
    pub fn next_id(&self) -> I {
        I::new(self.0.len())
    }

    pub fn add(&mut self, entry: T) -> I {
        self.0.push(entry);
        I::new(self.0.len() - 1)
    }

    pub fn ids(&self) -> impl Iterator<Item = I> + Clone + use<I, T> {
        (0..self.0.len()).map(I::new)
    }

    pub fn entries(&self) -> impl Iterator<Item = (I, &T)> + Clone {
        self.ids().zip(&self.0)
    }

    /// A table with the same ids.
    pub fn map<'a, U>(&'a self, entry: impl FnMut(&'a T) -> U) -> Table<I, U> {
        self.0.iter().map(entry).collect()
    }
}

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Self::from_iter([])
    }
}

impl<I, T> FromIterator<T> for Table<I, T> {
    fn from_iter<E: IntoIterator<Item = T>>(entries: E) -> Self {
        Self(Vec::from_iter(entries), PhantomData)
    }
}

impl<I, T> Deref for Table<I, T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<I, T> DerefMut for Table<I, T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<I: Id, T> Index<I> for Table<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.0[id.index()]
    }
}

impl<I: Id, T> IndexMut<I> for Table<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.0[id.index()]
    }
}
