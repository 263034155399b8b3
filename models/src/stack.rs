//! A transformer's blocks, which run one after another.

use std::ops::Deref;

use twinsor::nn::{KvCache, Module, Visitor};
use twinsor::{Tensor, checkpoint};

/// One layer of a transformer.
pub(crate) trait TransformerBlock: Module + Clone + Send + Sync + 'static {
    /// What it needs to know of a pass, such as a mask.
    type Context: Send + Sync + 'static;

    /// The next states. The keys and values of `x` join the `cache`, if there is one.
    fn forward(
        &self,
        x: &Tensor,
        context: &Self::Context,
        cache: Option<&mut KvCache>,
    ) -> twinsor::Result<Tensor>;
}

/// Blocks that are named by their positions.
#[derive(Clone, Debug)]
pub(crate) struct Stack<B> {
    blocks: Vec<B>,
    /// Whether a pass without caches keeps only each block's input, and runs the block again for its gradient.
    pub checkpoints: bool,
}

impl<B: TransformerBlock> Stack<B> {
    pub fn new<E>(count: usize, block: impl Fn() -> Result<B, E>) -> Result<Self, E> {
        let blocks = (0..count).map(|_| block()).collect::<Result<_, E>>()?;
        Ok(Self { blocks, checkpoints: false })
    }

    /// The last states. Each block gets the `context` of its number, and one of the `caches` if there are any. `watch`
    /// sees its input.
    pub fn forward(
        &self,
        mut x: Tensor,
        context: impl Fn(usize) -> B::Context,
        caches: &mut [KvCache],
        watch: &mut dyn FnMut(&Tensor),
    ) -> twinsor::Result<Tensor> {
        for (number, block) in self.blocks.iter().enumerate() {
            watch(&x);
            let context = context(number);
            x = match caches.get_mut(number) {
                None if self.checkpoints => {
                    let block = block.clone();
                    checkpoint(move || block.forward(&x, &context, None))?
                }
                cache => block.forward(&x, &context, cache)?,
            };
        }
        Ok(x)
    }
}

impl<B> Deref for Stack<B> {
    type Target = [B];

    fn deref(&self) -> &[B] {
        &self.blocks
    }
}

impl<B: Module> Module for Stack<B> {
    fn visit(&self, visitor: &mut Visitor) {
        self.blocks.visit(visitor);
    }
}
