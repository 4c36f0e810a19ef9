"""What a Vulkan application needs: reflection, embedding, editing and running."""
