//! The keys and values of the tokens that a decoder has seen.

use twinsor_core::{bail, ensure};

use crate::{Result, Tensor, s};

/// The fewest tokens that a cache makes room for by itself.
const LEAST_CAPACITY: usize = 16;

/// One attention layer's keys and values, written in place as tokens arrive.
///
/// It takes its batch, heads, head_dim, dtype and device from the first tokens, and doubles its memory
/// when that is full. The tensors that it gives are views of that memory: drop them before the next
/// append, or it has to copy the cache to leave them as they are. A clone goes its own way.
///
/// Tokens that depend on an index out of range fail what reads them. [`truncate`](Self::truncate)
/// drops them, and the earlier ones are as good as before.
///
/// ```
/// # use twinsor::nn::KvCache;
/// # use twinsor::{AttentionOptions, Causal, DType, Device, Tensor};
/// let mut cache = KvCache::new();
/// for tokens in [5, 1, 1] {
///     let qkv = Tensor::ones([3, 1, 4, tokens, 8], DType::F32, &Device::cpu())?;
///     let (keys, values) = cache.append_joined(&qkv.narrow(0, 1, 2)?)?;
///     let causal = AttentionOptions::default().causal(Causal::BottomRight);
///     let mixed = qkv.select(0, 0)?.scaled_dot_product_attention(&keys, &values, causal)?;
///     assert_eq!(mixed.shape(), [1, 4, tokens, 8]);
/// }
/// assert_eq!(cache.len(), 7);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct KvCache {
    /// `[2, batch, heads, capacity, head_dim]`: keys, then values.
    memory: Option<Tensor>,
    capacity: usize,
    len: usize,
}

impl KvCache {
    /// An empty cache.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty cache that will make room for `tokens` at once, and so need not grow before that.
    pub fn with_capacity(tokens: usize) -> Self {
        Self { capacity: tokens, ..Self::default() }
    }

    /// The number of tokens so far, which is the position of the next.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no tokens.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Forgets all tokens after the first `len`.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Forgets all tokens and gives the memory back, so the next may have any shape.
    pub fn clear(&mut self) {
        *self = Self::with_capacity(self.capacity);
    }

    /// Adds keys and values that are both `[batch, heads, tokens, head_dim]`, in a launch each, and
    /// gives all the keys and all the values so far.
    ///
    /// # Errors
    /// If they differ from each other, or from the earlier ones in anything but their tokens. Then
    /// the cache is as it was.
    #[track_caller]
    pub fn append(&mut self, keys: &Tensor, values: &Tensor) -> Result<(Tensor, Tensor)> {
        let _call = keys.enter_with("KvCache::append", [values])?;
        let [ours, theirs] = [keys, values].map(|x| (x.dtype(), x.shape()));
        ensure!(ours.1 == theirs.1, Shape, "the keys are {:?}, the values {:?}", ours.1, theirs.1);
        ensure!(ours.0 == theirs.0, DType, "the keys are {}, the values {}", ours.0, theirs.0);
        self.write(keys, keys.shape(), &[keys, values])
    }

    /// [`append`](Self::append) in one launch, for keys and values that come from one projection:
    /// `joined` is any view that is `[2, batch, heads, tokens, head_dim]`.
    ///
    /// # Errors
    /// As for `append`.
    #[track_caller]
    pub fn append_joined(&mut self, joined: &Tensor) -> Result<(Tensor, Tensor)> {
        let _call = joined.enter("KvCache::append_joined")?;
        let [2, shape @ ..] = joined.shape() else {
            bail!(Shape, "{:?} is not [2, batch, heads, tokens, head_dim]", joined.shape());
        };
        self.write(joined, shape, &[joined])
    }

    /// Keeps the sequences that `indices` name, in that order, as a step of beam search does.
    ///
    /// This waits for the device, so that a bad index cannot cost the whole cache.
    ///
    /// # Errors
    /// If `indices` are no vector of integers, or one is out of range. Then the cache is as it was.
    #[track_caller]
    pub fn reorder(&mut self, indices: &Tensor) -> Result<()> {
        let _call = indices.enter("KvCache::reorder")?;
        ensure!(indices.rank() == 1, Shape, "the indices {:?} are no vector", indices.shape());
        self.make_sound()?;
        if let Some(memory) = &mut self.memory {
            let reordered = memory.index_select(1, indices)?;
            reordered.check()?;
            *memory = reordered;
        }
        Ok(())
    }

    /// Makes sure that no bad index is behind the memory, before an op mixes all of it. This waits if
    /// that is not known yet.
    fn make_sound(&mut self) -> Result<()> {
        let Some(memory) = &mut self.memory else { return Ok(()) };
        if memory.check().is_err() {
            memory.narrow(3, 0, self.len)?.check()?;
            memory.assign(s![.., .., .., self.len..], 0)?;
        }
        Ok(())
    }

    /// Stores keys of `shape` and as many values, which come in one or two `pieces` that are `like`
    /// each other.
    fn write(
        &mut self,
        like: &Tensor,
        shape: &[usize],
        pieces: &[&Tensor],
    ) -> Result<(Tensor, Tensor)> {
        let &[batch, heads, tokens, head_dim] = shape else {
            bail!(Shape, "the keys {shape:?} are not [batch, heads, tokens, head_dim]");
        };
        let (start, end) = (self.len, self.len.saturating_add(tokens));
        let memory = self.room(like, [batch, heads, end, head_dim])?;
        let share = 2 / pieces.len();
        for (first, &piece) in pieces.iter().enumerate() {
            memory.assign(s![first..first + share, .., .., start..end], piece)?;
        }
        let all = [0, 1].map(|half| memory.aliased(&|it| it.narrow(3, 0, end).select(0, half)));
        self.len = end;
        Ok(all.into())
    }

    /// Memory for keys and values of `shape` each, which begins with the tokens so far.
    fn room(&mut self, like: &Tensor, shape: [usize; 4]) -> Result<&mut Tensor> {
        let [batch, heads, tokens, head_dim] = shape;
        if let Some(memory) = &self.memory {
            memory.raw().accepts(like.raw())?;
            let (held, dtype) = (memory.shape(), memory.dtype());
            let (held, given) = ([held[1], held[2], held[4]], [batch, heads, head_dim]);
            ensure!(
                held == given,
                Shape,
                "the batch, heads and head_dim were {held:?}, not {given:?}"
            );
            ensure!(dtype == like.dtype(), DType, "the cache holds {dtype}, not {}", like.dtype());
        }
        let capacity = match self.capacity {
            enough if tokens <= enough => enough,
            full => tokens.max(full.saturating_mul(2)).max(LEAST_CAPACITY),
        };
        if capacity != self.capacity {
            self.make_sound()?;
        }
        let memory = match self.memory.take_if(|_| capacity == self.capacity) {
            Some(memory) => memory,
            None => {
                let zeros = |tokens| {
                    let zeros = Tensor::zeros(
                        [2, batch, heads, tokens, head_dim],
                        like.dtype(),
                        like.device(),
                    )?;
                    zeros.realize().map(|()| zeros)
                };
                // The first memory grows from a blank token, so that later growth needs no new kernel.
                let old = self.memory.clone().map_or_else(|| zeros(capacity.min(1)), Ok)?;
                let mut memory = zeros(capacity)?;
                memory.assign(s![.., .., .., ..old.shape()[3]], &old)?;
                memory
            }
        };
        self.capacity = capacity;
        Ok(self.memory.insert(memory))
    }
}
