//! What is kept between calls: one value of each type, so that a module can keep its own without a static.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{ArcMutexGuard, Mutex, RawMutex};

/// Clones share their values.
#[derive(Clone, Debug, Default)]
pub struct Memory(Arc<Mutex<BTreeMap<TypeId, Arc<dyn Any + Send + Sync>>>>);

pub type Guard<T> = ArcMutexGuard<RawMutex, T>;

impl Memory {
    /// If two threads make it at once, both get the first one's.
    pub fn get_or_make<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let known = self.0.lock().get(&TypeId::of::<T>()).cloned();
        let value = known.unwrap_or_else(|| {
            // Without the lock, since `make` may ask for another value.
            let made = Arc::new(make());
            self.0.lock().entry(TypeId::of::<T>()).or_insert(made).clone()
        });
        value.downcast().expect("a value is filed under its own type")
    }

    pub fn lock<T: Any + Default + Send>(&self) -> Guard<T> {
        self.get_or_make(Mutex::<T>::default).lock_arc()
    }
}
